# The pool wants two zones left open, and a volume pins the pod to one. Right: unschedulable.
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
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b], minValues: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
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
        - {matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [us-east-1b]}]}
