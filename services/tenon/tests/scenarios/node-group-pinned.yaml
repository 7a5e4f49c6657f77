# One pool says nothing of the node group label, and one leaves it open.
# Right: nothing is launched for the pinned pods, and the open pool still serves other pods.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: silent}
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
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: open}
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
        - {key: eks.amazonaws.com/nodegroup, operator: Exists}
---
apiVersion: v1
kind: Pod
metadata: {name: named}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeSelector: {eks.amazonaws.com/nodegroup: system}
---
apiVersion: v1
kind: Pod
metadata: {name: any-group}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: eks.amazonaws.com/nodegroup, operator: Exists}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: free}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeSelector: {karpenter.sh/nodepool: open}
