# The new node also runs the OpenKruise daemon. Right: a c5.xlarge.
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
  name: full
  labels: {karpenter.sh/nodepool: general, karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: us-east-1a}
status: {allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
  ownerReferences: [{apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: agent, uid: u, controller: true}]
spec:
  nodeName: full
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: a
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: a, uid: u, controller: true}]
spec:
  nodeName: full
  containers: [{name: app, resources: {requests: {cpu: 2500m}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]
spec:
  containers: [{name: app, resources: {requests: {cpu: 1500m}}}]
