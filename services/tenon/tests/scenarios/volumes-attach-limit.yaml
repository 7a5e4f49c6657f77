# 60 tiny pods with a volume each, on a type that attaches fewer than 30. Right: three nodes, in b.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.4xlarge]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
  - {matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1b]}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 60
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp3}}]
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 10m}}}]}
