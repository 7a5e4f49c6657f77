# The pool has 4 of its 12 CPUs already. Right: at most 8 more, and the other pods get a reason.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  limits: {cpu: 12}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: old
  labels: {topology.kubernetes.io/zone: us-east-1a, karpenter.sh/nodepool: general}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 30}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 20
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
