# Right: the GPU pods on g4dn, and web on an ordinary type.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - key: node.kubernetes.io/instance-type
          operator: In
          values: [g4dn.xlarge, g4dn.12xlarge, m5.xlarge]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: train}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 1}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 3, memory: 13Gi}}}]}
