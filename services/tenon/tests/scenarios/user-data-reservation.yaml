# The user data reserves 500m, so a c5.large cannot hold the pod. Right: a c5.xlarge.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: reserving}
spec:
  role: KarpenterNodeRole-sandbox
  amiSelectorTerms:
  - {alias: al2023@latest}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
  userData: "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n      systemReserved:\n        cpu:\
    \ 500m\n"
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: reserving}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: reserving}
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values: [on-demand]
      - key: node.kubernetes.io/instance-type
        operator: In
        values: [c5.large, c5.xlarge]
      taints:
      - {key: case, value: reserving, effect: NoSchedule}
    metadata:
      labels: {case: reserving}
  disruption:
    consolidateAfter: 0s
    budgets:
    - {nodes: 100%}
  limits: {cpu: '24'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reserving}
spec:
  selector:
    matchLabels: {app: reserving}
  template:
    metadata:
      labels: {app: reserving}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 1800m}
      nodeSelector: {case: reserving}
      tolerations:
      - {key: case, value: reserving}
      terminationGracePeriodSeconds: 0
  replicas: 1
