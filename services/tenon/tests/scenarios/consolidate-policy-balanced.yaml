# flags: --consolidate --moves
# An empty node, an idle one and a half-used one. A host port keeps their pods apart.
# Right: the half-used node stays, since it would save 14% of the price for 40% of the disruption.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption:
    consolidateAfter: 0s
    consolidationPolicy: Balanced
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
  name: empty
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: empty}
status:
  allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: idle
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.4xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: idle}
status:
  allocatable: {cpu: 15900m, memory: 28835Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: small}
spec:
  nodeName: idle
  containers: [{name: app, ports: [{containerPort: 80, hostPort: 80}], resources: {requests: {cpu: 1}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: half-used
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.2xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: half-used}
status:
  allocatable: {cpu: 7900m, memory: 14417Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: large}
spec:
  nodeName: half-used
  containers: [{name: app, ports: [{containerPort: 80, hostPort: 80}], resources: {requests: {cpu: 2}}}]
