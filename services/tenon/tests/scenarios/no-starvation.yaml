# 2,000 GPU pods cannot be placed. Right: the small pods get nodes, and the GPU pods a reason.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.9xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  limits: {nvidia.com/gpu: 0}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [g5.2xlarge]}
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  replicas: 2000
  template:
    metadata: {labels: {app: train}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 6}, limits: {nvidia.com/gpu: 1}}}]
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 10
  template:
    metadata: {labels: {app: small}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 2}}}]}
