# Three families must stay open, and only r5 holds the big pod. Right: small gets a node, big a reason.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m5.xlarge, r5.xlarge]}
        - {key: karpenter.k8s.aws/instance-family, operator: Exists, minValues: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: small}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: big}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: big}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1, memory: 24Gi}}}]}
