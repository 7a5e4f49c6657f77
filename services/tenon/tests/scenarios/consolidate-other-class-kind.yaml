# flags: --consolidate --moves
# Both nodes have the labels of an EC2 type. Right: only that of the EC2 pool has a price.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: other}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
      requirements: []
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: elsewhere
  labels:
    karpenter.sh/nodepool: other
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
status: {allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-elsewhere}
spec:
  nodeName: elsewhere
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: here
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
status: {allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-here}
spec:
  nodeName: here
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
