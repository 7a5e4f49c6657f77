# flags: --consolidate --moves --now 2026-01-31T12:00:00Z
# Right: the pod gets a smaller node, and does not go to the node that expires in ten minutes.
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
  name: expiring
  creationTimestamp: "2026-01-01T12:10:00Z"
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: large
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: large, uid: u, controller: true}]
spec:
  nodeName: expiring
  containers: [{name: app, resources: {requests: {cpu: 2500m}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: fresh
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: single
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: single, uid: u, controller: true}]
spec:
  nodeName: fresh
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
