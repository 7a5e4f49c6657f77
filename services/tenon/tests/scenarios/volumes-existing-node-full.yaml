# The node has CPU to spare but attaches one volume. Right: one pod there, one on a new node.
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
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: Node
metadata: {name: old, labels: {topology.kubernetes.io/zone: us-east-1a}}
status: {allocatable: {cpu: 8, memory: 8Gi, pods: 30}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: old}
spec:
  drivers: [{name: ebs.csi.aws.com, nodeID: old, allocatable: {count: 1}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp3}}]
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
