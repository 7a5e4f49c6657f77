# Two pods need a whole node each and the same zone. Only the second has a volume, in c. Right: both in c.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: v1
kind: Pod
metadata: {name: first, labels: {app: pair}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: pair}}}
---
apiVersion: v1
kind: Pod
metadata: {name: second, labels: {app: pair}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 3}}}]
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: pair}}}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  volumeName: data
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: ebs.csi.aws.com, volumeHandle: data}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - {matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1c]}]}
