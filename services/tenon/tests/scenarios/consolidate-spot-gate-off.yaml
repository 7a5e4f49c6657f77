# flags: --consolidate --moves
# Right: without the gate, a spot node is not replaced by a cheaper one.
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
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
---
apiVersion: v1
kind: Node
metadata:
  name: spot
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: spot
    node.kubernetes.io/instance-type: c5.4xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: spot}
status:
  allocatable: {cpu: 15900m, memory: 28835Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: small}
spec:
  nodeName: spot
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
