# Cluster Autoscaler is about to delete the only node. Right: a new node, though the pod tolerates every taint.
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
kind: Pod
metadata: {name: anywhere}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  tolerations: [{operator: Exists}]
