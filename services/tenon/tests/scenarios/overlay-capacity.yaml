# Only an overlay gives nodes the resource, two each. Right: two c5.xlarge.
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
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: fuse}
spec:
  capacity: {example.com/fuse: 2}
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mounter}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: mounter}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 100m}, limits: {example.com/fuse: 1}}}]
