# flags: --consolidate --moves
# Right: the node stays, since the successor asks for the template's 3 CPUs.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: KarpenterNodeRole-sandbox
  amiSelectorTerms:
  - {alias: al2023@latest}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values: [on-demand]
      - key: node.kubernetes.io/instance-type
        operator: In
        values: [c5.large, c5.xlarge, c5.2xlarge]
  disruption:
    consolidateAfter: 0s
    budgets:
    - {nodes: 100%}
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: 'true', karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.xlarge,
    topology.kubernetes.io/zone: us-east-1a, kubernetes.io/hostname: n1, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
spec: {providerID: n1}
status:
  allocatable: {cpu: 3920m, memory: 6600Mi, pods: 58}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: jvm}
spec:
  selector:
    matchLabels: {app: jvm}
  template:
    metadata:
      labels: {app: jvm}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '3'}
  replicas: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: jvm-1
  labels: {app: jvm}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: jvm, uid: u-jvm, controller: true}
spec:
  containers:
  - name: app
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: 500m}
  nodeName: n1
status:
  phase: Running
  conditions:
  - {type: Ready, status: 'True'}
  containerStatuses:
  - name: app
    image: x
    imageID: x
    ready: true
    restartCount: 0
    allocatedResources: {cpu: 500m}
    resources:
      requests: {cpu: 500m}
