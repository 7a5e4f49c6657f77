# flags: --consolidate --moves
# Right: the pod of the pool of equal weight goes to a server, that of the heavier pool stays, and no server goes.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: cloud}
spec:
  disruption: {consolidateAfter: 0s, budgets: [{nodes: 100%}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: preferred}
spec:
  weight: 10
  disruption: {consolidateAfter: 0s, budgets: [{nodes: 100%}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: on-prem}
spec:
  template:
    spec:
      requirements:
        - {key: topology.kubernetes.io/zone, operator: In, values: [onprem-a]}
---
apiVersion: v1
kind: Node
metadata:
  name: server-1
  labels:
    karpenter.sh/registered: "true"
    node.kubernetes.io/instance-type: on-prem-general
    topology.kubernetes.io/zone: onprem-a
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata:
  name: server-2
  labels:
    karpenter.sh/registered: "true"
    node.kubernetes.io/instance-type: on-prem-general
    topology.kubernetes.io/zone: onprem-a
status: {allocatable: {cpu: 4, memory: 16Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata:
  name: burst
  labels:
    karpenter.sh/nodepool: cloud
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
status: {allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-burst}
spec:
  nodeName: burst
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: kept
  labels:
    karpenter.sh/nodepool: preferred
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
status: {allocatable: {cpu: 3900m, memory: 7208Mi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-kept}
spec:
  nodeName: kept
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
