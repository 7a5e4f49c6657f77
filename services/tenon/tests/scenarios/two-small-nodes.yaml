# Right: a c5.xlarge and a c5.large, a quarter cheaper than one c5.2xlarge.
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: big}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: big}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 3, memory: 3Gi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: small}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1, memory: 1Gi}}}]}
