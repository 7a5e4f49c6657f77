# Full nodes run three old pods in c, and a new one in each of a and b. Right: a node in c.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge]}
---
apiVersion: v1
kind: Node
metadata: {name: a, labels: {topology.kubernetes.io/zone: us-east-1a}}
status: {allocatable: {cpu: 1, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {topology.kubernetes.io/zone: us-east-1b}}
status: {allocatable: {cpu: 1, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata: {name: c, labels: {topology.kubernetes.io/zone: us-east-1c}}
status: {allocatable: {cpu: 3, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Pod
metadata: {name: old-1, labels: {app: web, pod-template-hash: old}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: c
---
apiVersion: v1
kind: Pod
metadata: {name: old-2, labels: {app: web, pod-template-hash: old}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: c
---
apiVersion: v1
kind: Pod
metadata: {name: old-3, labels: {app: web, pod-template-hash: old}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: c
---
apiVersion: v1
kind: Pod
metadata: {name: new-1, labels: {app: web, pod-template-hash: new}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: a
---
apiVersion: v1
kind: Pod
metadata: {name: new-2, labels: {app: web, pod-template-hash: new}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: b
---
apiVersion: v1
kind: Pod
metadata: {name: new-3, labels: {app: web, pod-template-hash: new}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
      matchLabelKeys: [pod-template-hash]
