# The heavier overlay halves the price of m5, and the lighter does not stack. Right: an m5.xlarge at 0.096.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m5.xlarge]}
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: savings-plan}
spec:
  weight: 10
  priceAdjustment: -50%
  requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}]
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: surcharge}
spec:
  weight: 1
  priceAdjustment: '+1'
  requirements: [{key: karpenter.k8s.aws/instance-category, operator: In, values: [m]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 3}}}]}
