# The pool allows two teams. Right: a node for each, and a reason for the third.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge]}
        - {key: example.com/team, operator: In, values: [red, blue]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: red}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: red}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 100m}}}]
      nodeSelector: {example.com/team: red}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: blue}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: blue}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 100m}}}]
      nodeSelector: {example.com/team: blue}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: green}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: green}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 100m}}}]
      nodeSelector: {example.com/team: green}
