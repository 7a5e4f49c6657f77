# Right: a c6a.xlarge for bounds, a c6gd.large for disk, and a reason for impossible.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gte, values: ['6']}
        - {key: karpenter.k8s.aws/instance-generation, operator: Lte, values: ['6']}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bounds}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: bounds}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 3}}}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ['2']}
                  - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ['8']}
                  - {key: kubernetes.io/arch, operator: NotIn, values: [arm64]}
                  - {key: karpenter.k8s.aws/instance-local-nvme, operator: DoesNotExist}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: disk}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: disk}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - {matchExpressions: [{key: karpenter.k8s.aws/instance-local-nvme, operator: Exists}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: impossible}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: impossible}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      nodeSelector: {karpenter.k8s.aws/instance-generation: '5'}
