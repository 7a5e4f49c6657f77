# One node of the pair is still booting in b. Right: one pod waits for it, and one gets a new node in b.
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
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: booting
  labels:
    karpenter.sh/nodepool: general
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1b
    karpenter.sh/capacity-type: on-demand
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
status:
  providerID: 'aws:///us-east-1b/i-booting'
  capacity: {cpu: 4, memory: 8Gi, pods: 58}
  allocatable: {cpu: 3920m, memory: 6Gi, pods: 58}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pair}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: pair}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 3}}}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: pair}}}
