# flags: --consolidate --moves
# The pod tolerates every taint, but the other nodes are cordoned or on their way out. Right: its node stays.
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
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: busy
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: busy}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: anywhere}
spec:
  nodeName: busy
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  tolerations: [{operator: Exists}]
---
apiVersion: v1
kind: Node
metadata:
  name: cordoned
  labels:
    node.kubernetes.io/instance-type: m5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: cordoned, unschedulable: true}
status:
  allocatable: {cpu: 3900m, memory: 14417Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: scaled-down
  labels:
    node.kubernetes.io/instance-type: m5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: scaled-down, taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}
status:
  allocatable: {cpu: 3900m, memory: 14417Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: disrupted
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: disrupted, taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
