# flags: --consolidate --moves
# Both nodes have drifted and run a protected pod. Right: only the one with a terminationGracePeriod goes.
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
  name: patient
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: patient}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: claim-patient}
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
status:
  providerID: patient
  conditions:
    - {type: Drifted, status: "True", reason: AMIDrift, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: job-patient, annotations: {karpenter.sh/do-not-disrupt: "true"}}
spec:
  nodeName: patient
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: bounded
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: bounded}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: claim-bounded}
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
  terminationGracePeriod: 1h
status:
  providerID: bounded
  conditions:
    - {type: Drifted, status: "True", reason: AMIDrift, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: job-bounded, annotations: {karpenter.sh/do-not-disrupt: "true"}}
spec:
  nodeName: bounded
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
