# flags: --consolidate
# Both pools have two half-empty nodes. Right: a saving for the on-demand pool, and none for the spot pool, whose prices
# the built-in catalog lacks. Zone d is not in that catalog, but costs what the rest of its region does.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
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
  name: general-1
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
status: {allocatable: {cpu: 4, memory: 7Gi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: general-1}
spec:
  nodeName: general-1
  nodeSelector: {karpenter.sh/nodepool: general}
  containers: [{name: app, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: general-2
  labels:
    karpenter.sh/nodepool: general
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1d
status: {allocatable: {cpu: 4, memory: 7Gi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: general-2}
spec:
  nodeName: general-2
  nodeSelector: {karpenter.sh/nodepool: general}
  containers: [{name: app, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: v1
kind: Node
metadata:
  name: batch-1
  labels:
    karpenter.sh/nodepool: batch
    karpenter.sh/capacity-type: spot
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
status: {allocatable: {cpu: 4, memory: 7Gi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: batch-1}
spec:
  nodeName: batch-1
  nodeSelector: {karpenter.sh/nodepool: batch}
  containers: [{name: app, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: v1
kind: Node
metadata:
  name: batch-2
  labels:
    karpenter.sh/nodepool: batch
    karpenter.sh/capacity-type: spot
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1d
status: {allocatable: {cpu: 4, memory: 7Gi, pods: 58}}
---
apiVersion: v1
kind: Pod
metadata: {name: batch-2}
spec:
  nodeName: batch-2
  nodeSelector: {karpenter.sh/nodepool: batch}
  containers: [{name: app, resources: {requests: {cpu: 1500m}}}]
