# The volumes are in a, b and a, and the first two pods run on full nodes. Right: one node in a.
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
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp3}}]
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: app, resources: {requests: {cpu: 1}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: db}}
          minDomains: 2
---
apiVersion: v1
kind: Node
metadata: {name: a, labels: {topology.kubernetes.io/zone: us-east-1a}}
status: {allocatable: {cpu: 1, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {topology.kubernetes.io/zone: us-east-1b}}
status: {allocatable: {cpu: 1, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  labels: {app: db}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db}]
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: a
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: db-1
  labels: {app: db}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db}]
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: b
  volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-1}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-0}
spec:
  volumeName: data-db-0
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data-db-0}
spec:
  csi: {driver: ebs.csi.aws.com, volumeHandle: data-db-0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1a]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-1}
spec:
  volumeName: data-db-1
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data-db-1}
spec:
  csi: {driver: ebs.csi.aws.com, volumeHandle: data-db-1}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1b]}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-2}
spec:
  volumeName: data-db-2
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data-db-2}
spec:
  csi: {driver: ebs.csi.aws.com, volumeHandle: data-db-2}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1a]}]}
