# The database runs on a full node in c, in another namespace.
# Right: near gets a node in c, and blind, which looks only in its own namespace, is unschedulable.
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
kind: Namespace
metadata: {name: data, labels: {team: data}}
---
apiVersion: v1
kind: Node
metadata: {name: full, labels: {topology.kubernetes.io/zone: us-east-1c}}
status: {allocatable: {cpu: 1, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Pod
metadata: {name: db, labels: {app: db}, namespace: data}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: full
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: near}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: near}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
              namespaceSelector: {matchLabels: {team: data}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: blind}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: blind}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}
