# Zone b has only a tainted node. Right: all three of honours, and one of ignores, which counts b as empty.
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
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a]}
---
apiVersion: v1
kind: Node
metadata: {name: tainted, labels: {topology.kubernetes.io/zone: us-east-1b}}
spec:
  taints: [{key: team, effect: NoSchedule}]
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 30}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: honours}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: honours}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 100m}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: honours}}
          nodeTaintsPolicy: Honor
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ignores}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: ignores}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 100m}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: ignores}}
          nodeTaintsPolicy: Ignore
