# One node is allowed. Right: it goes to urgent, though batch is listed first.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  limits: {nodes: 1}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: batch}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: batch}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: urgent}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: urgent}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}], priorityClassName: high}
