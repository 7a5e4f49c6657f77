# flags: --consolidate --moves --now 2026-01-31T12:00:00Z
# Each node is half empty. Right: each stays for a reason of its own.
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
  name: tolerant
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: operator
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: operator, uid: u, controller: true}]
spec:
  nodeName: tolerant
  containers: [{name: app, resources: {requests: {cpu: 1700m}}}]
  tolerations: [{operator: Exists}]
---
apiVersion: v1
kind: Node
metadata:
  name: young-job
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: report, uid: u, controller: true}]
spec:
  nodeName: young-job
  containers: [{name: app, resources: {requests: {cpu: 1700m}}}]
status: {startTime: "2026-01-31T11:58:00Z"}
---
apiVersion: v1
kind: Node
metadata:
  name: old-job
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: training
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: training, uid: u, controller: true}]
spec:
  nodeName: old-job
  containers: [{name: app, resources: {requests: {cpu: 1700m}}}]
status: {startTime: "2026-01-31T06:00:00Z"}
---
apiVersion: v1
kind: Node
metadata:
  name: short
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]
spec:
  nodeName: short
  containers: [{name: app, resources: {requests: {cpu: 1700m}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]
spec:
  containers: [{name: app, resources: {requests: {cpu: 1700m}}}]
  nodeSelector: {disk: none}
