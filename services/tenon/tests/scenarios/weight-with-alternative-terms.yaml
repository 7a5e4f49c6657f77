# The pod lists the lighter pool first. Right: a node from high.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: low}
spec:
  weight: 10
  template:
    metadata: {labels: {tier: low}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: high}
spec:
  weight: 90
  template:
    metadata: {labels: {tier: high}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, c5.2xlarge]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - {matchExpressions: [{key: tier, operator: In, values: [low]}]}
              - {matchExpressions: [{key: tier, operator: In, values: [high]}]}
