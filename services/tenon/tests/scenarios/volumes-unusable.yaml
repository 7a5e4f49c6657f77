# Right: the pods with a missing claim or with resource claims get a reason, and web gets a node.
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
apiVersion: apps/v1
kind: Deployment
metadata: {name: orphan}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: orphan}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: gone}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dra}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: dra}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      resourceClaims: [{name: gpu, resourceClaimName: gpu}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
