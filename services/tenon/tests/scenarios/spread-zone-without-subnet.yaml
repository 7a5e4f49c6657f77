# A zone that a pool names and no subnet is in is no domain. Right: each workload 2/2/2.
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
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: nowhere}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1z]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hard}
spec:
  replicas: 6
  template:
    metadata: {labels: {app: hard}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: hard}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: soft}
spec:
  replicas: 6
  template:
    metadata: {labels: {app: soft}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: soft}}
