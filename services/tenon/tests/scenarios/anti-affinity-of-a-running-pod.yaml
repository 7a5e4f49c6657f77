# A running pod keeps web out of zone a, though its node has room. Right: a new node outside a.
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
metadata: {name: roomy, labels: {topology.kubernetes.io/zone: us-east-1a}}
status: {allocatable: {cpu: 8, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Pod
metadata: {name: loner}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: roomy
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
