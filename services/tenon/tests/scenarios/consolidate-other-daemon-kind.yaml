# flags: --consolidate --moves
# Right: the node stays, since its OpenKruise daemon pod also lands on a replacement.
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
apiVersion: apps.kruise.io/v1alpha1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1'}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-1
  ownerReferences:
  - {apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: agent, uid: u-agent, controller: true}
spec:
  containers:
  - name: app
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: '1'}
  nodeName: n1
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u-web, controller: true}
spec:
  containers:
  - name: app
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: 1500m}
  nodeName: n1
