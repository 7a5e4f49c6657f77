# The overlay's 8Gi of huge pages leave an m5.xlarge too little memory.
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
        values: [m5.xlarge, m5.2xlarge]
  disruption:
    consolidateAfter: 0s
    budgets:
    - {nodes: 100%}
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: huge}
spec:
  capacity: {hugepages-2Mi: 8Gi}
  requirements:
  - key: karpenter.sh/nodepool
    operator: In
    values: [general]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1', memory: 10Gi}
          limits: {hugepages-2Mi: 4Gi}
  replicas: 1
