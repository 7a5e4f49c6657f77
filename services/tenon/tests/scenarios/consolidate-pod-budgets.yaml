# flags: --consolidate --moves
# Every pod would fit on the node that is marked do-not-disrupt.
# Right: only the node whose unready pod is under an AlwaysAllow budget goes.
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
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge, c5.4xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: roomy
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.4xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: roomy}
status:
  allocatable: {cpu: 15900m, memory: 28835Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: always-allow
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: always-allow}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: crashing, labels: {app: crashing}}
spec:
  nodeName: always-allow
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
status: {conditions: [{type: Ready, status: "False"}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: crashing}
spec: {selector: {matchLabels: {app: crashing}}, minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow}
status: {disruptionsAllowed: 0}
---
apiVersion: v1
kind: Node
metadata:
  name: exhausted
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: exhausted}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: failing, labels: {app: failing}}
spec:
  nodeName: exhausted
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
status: {conditions: [{type: Ready, status: "False"}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: failing}
spec: {selector: {matchLabels: {app: failing}}, minAvailable: 1}
status: {disruptionsAllowed: 0}
---
apiVersion: v1
kind: Node
metadata:
  name: two-budgets
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: two-budgets}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: shared, labels: {app: shared}}
spec:
  nodeName: two-budgets
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: first}
spec: {selector: {matchLabels: {app: shared}}, maxUnavailable: 1}
status: {disruptionsAllowed: 1}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: second}
spec: {selector: {matchLabels: {app: shared}}, maxUnavailable: 1}
status: {disruptionsAllowed: 1}
