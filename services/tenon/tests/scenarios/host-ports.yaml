# Right: two nodes for ingress, with dns beside it on UDP. The DaemonSet has the port of exporter everywhere.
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
kind: DaemonSet
metadata: {name: metrics}
spec:
  template:
    metadata: {labels: {app: metrics}}
    spec:
      containers:
        - {name: app, resources: {requests: {cpu: 100m}}, ports: [{containerPort: 9100, hostPort: 9100}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: ingress}}
    spec:
      containers:
        - {name: app, resources: {requests: {cpu: 100m}}, ports: [{containerPort: 443, hostPort: 443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dns}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: dns}}
    spec:
      containers:
        - name: app
          resources: {requests: {cpu: 100m}}
          ports: [{containerPort: 443, hostPort: 443, protocol: UDP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: exporter}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: exporter}}
    spec:
      containers:
        - {name: app, resources: {requests: {cpu: 100m}}, ports: [{containerPort: 9100, hostPort: 9100}]}
