# The DaemonSet runs only on c5, and the other does not tolerate the pool. Right: one m5.xlarge.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, c5.2xlarge, m5.xlarge]}
      taints: [{key: team, effect: NoSchedule}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tuner}
spec:
  template:
    metadata: {labels: {app: tuner}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 2}}}]
      nodeSelector: {karpenter.k8s.aws/instance-family: c5}
      tolerations: [{operator: Exists}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: intolerant}
spec:
  template:
    metadata: {labels: {app: intolerant}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 2}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 3}}}]
      tolerations: [{key: team, operator: Exists}]
