# flags: --consolidate --moves
# One c5.4xlarge holds pods of 5 and 3 CPUs. Right: a 2xlarge and an xlarge, in one move.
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
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, c5.2xlarge, c5.4xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: large
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.4xlarge
    topology.kubernetes.io/zone: us-east-1a
spec: {providerID: large}
status:
  allocatable: {cpu: 15900m, memory: 28835Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {name: five}
spec:
  nodeName: large
  containers: [{name: app, resources: {requests: {cpu: 5}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: three}
spec:
  nodeName: large
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
