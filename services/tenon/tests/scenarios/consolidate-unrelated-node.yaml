# flags: --consolidate --moves
# A dear, full node of another pool must not block a merge. Right: x becomes one r7g.2xlarge, y is untouched.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: x}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m7g.2xlarge, r7g.2xlarge]}
      taints: [{key: x, effect: NoSchedule}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: "y"}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m7g.8xlarge]}
      taints: [{key: "y", effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: x-1
  labels:
    karpenter.sh/nodepool: x
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: m7g.2xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: x-1, taints: [{key: x, effect: NoSchedule}]}
status:
  allocatable: {cpu: 7900m, memory: 28835Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: x-2
  labels:
    karpenter.sh/nodepool: x
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: m7g.2xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: x-2, taints: [{key: x, effect: NoSchedule}]}
status:
  allocatable: {cpu: 7900m, memory: 28835Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: y-1
  labels:
    karpenter.sh/nodepool: "y"
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: m7g.8xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: y-1, taints: [{key: "y", effect: NoSchedule}]}
status:
  allocatable: {cpu: 31900m, memory: 115343Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: cache-1}
spec:
  nodeName: x-1
  containers: [{name: app, resources: {requests: {cpu: 3, memory: 25G}}}]
  tolerations: [{key: x, operator: Exists}]
---
apiVersion: v1
kind: Pod
metadata: {name: cache-2}
spec:
  nodeName: x-2
  containers: [{name: app, resources: {requests: {cpu: 3, memory: 25G}}}]
  tolerations: [{key: x, operator: Exists}]
---
apiVersion: v1
kind: Pod
metadata: {name: solver}
spec:
  nodeName: y-1
  containers: [{name: app, resources: {requests: {cpu: 30, memory: 100G}}}]
  tolerations: [{key: "y", operator: Exists}]
