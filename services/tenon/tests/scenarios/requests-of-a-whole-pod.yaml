# Each pod comes to 3.5 CPUs in its own way. Right: three c5.xlarge at 89%.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge]}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: kata}
handler: kata
overhead: {podFixed: {cpu: 2500m}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sidecar}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: sidecar}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      initContainers:
        - {name: proxy, resources: {requests: {cpu: 500m}}, restartPolicy: Always}
        - {name: migrate, resources: {requests: {cpu: 3}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pod-level}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: pod-level}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      resources: {requests: {cpu: 3500m}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: overhead}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: overhead}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}], runtimeClassName: kata}
