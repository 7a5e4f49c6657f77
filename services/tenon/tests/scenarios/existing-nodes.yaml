# Only one node is open to the pods: the others are cordoned or lack the label. Right: two pods there, one on a new node.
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
apiVersion: v1
kind: Node
metadata: {name: open, labels: {topology.kubernetes.io/zone: us-east-1a, kubernetes.io/arch: amd64}}
status: {allocatable: {cpu: 2, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata:
  name: cordoned
  labels: {topology.kubernetes.io/zone: us-east-1a, kubernetes.io/arch: amd64}
spec:
  unschedulable: true
status: {allocatable: {cpu: 8, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata: {name: unlabelled, labels: {topology.kubernetes.io/zone: us-east-1a}}
status: {allocatable: {cpu: 8, memory: 8Gi, pods: 30}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      nodeSelector: {kubernetes.io/arch: amd64}
