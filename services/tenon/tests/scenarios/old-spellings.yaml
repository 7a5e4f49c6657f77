# Right: a node, and the current spelling of each old one.
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: 24h}
  template:
    spec:
      nodeClassRef: {name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: beta.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiFamily: AL2023
  role: nodes
  subnetSelectorTerms: [{tags: {cluster: shop}}]
  securityGroupSelectorTerms: [{tags: {cluster: shop}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
