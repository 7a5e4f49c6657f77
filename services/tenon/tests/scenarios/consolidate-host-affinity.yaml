# flags: --consolidate --moves
# The cache also fits on the node `tight`, where web could not follow it. Right: the node `pair` stays.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidateAfter: 0s, budgets: [{nodes: 100%}]}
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
  name: pair
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache
  labels: {app: cache}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache, uid: u, controller: true}]
spec:
  nodeName: pair
  containers: [{name: app, resources: {requests: {cpu: 500m}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]
spec:
  nodeName: pair
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
---
apiVersion: v1
kind: Node
metadata:
  name: roomy
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: a
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: a, uid: u, controller: true}]
spec:
  nodeName: roomy
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: tight
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: b
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: b, uid: u, controller: true}]
spec:
  nodeName: tight
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
