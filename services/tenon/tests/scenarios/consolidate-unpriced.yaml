# flags: --consolidate --moves
# Two nodes are of a type that the catalog lacks, and one belongs to a node group.
# Right: the empty one goes and adds nothing to the saving, and the other two stay.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge, c5.4xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: odd-empty
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: x9z.huge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: odd-empty}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: odd-idle
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: x9z.huge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: odd-idle}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: small}
spec:
  nodeName: odd-idle
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: priced-empty
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: priced-empty}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: group
  labels:
    eks.amazonaws.com/nodegroup: system
    node.kubernetes.io/instance-type: m5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: group}
status:
  allocatable: {cpu: 3900m, memory: 14417Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
