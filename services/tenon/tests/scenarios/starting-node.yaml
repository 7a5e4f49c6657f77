# A node is booting behind a startup taint, and its DaemonSet pod is yet to come. Right: two pods wait for it, one gets a new node.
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
kind: NodeClaim
metadata:
  name: booting
  labels:
    karpenter.sh/nodepool: general
    node.kubernetes.io/instance-type: c5.xlarge
    topology.kubernetes.io/zone: us-east-1a
    karpenter.sh/capacity-type: on-demand
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
  startupTaints: [{key: cni, effect: NoSchedule}]
status:
  providerID: 'aws:///us-east-1a/i-booting'
  capacity: {cpu: 4, memory: 8Gi, pods: 58}
  allocatable: {cpu: 3920m, memory: 6Gi, pods: 58}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
