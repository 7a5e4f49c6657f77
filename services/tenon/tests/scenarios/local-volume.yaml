# The only local volume of n1 is taken, so db-1 cannot go there.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: KarpenterNodeRole-sandbox
  amiSelectorTerms:
  - {alias: al2023@latest}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values: [on-demand]
      - key: node.kubernetes.io/instance-type
        operator: In
        values: [c5.large, c5.xlarge, c5.2xlarge]
  disruption:
    consolidateAfter: 0s
    budgets:
    - {nodes: 100%}
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {karpenter.sh/nodepool: general, karpenter.sh/initialized: 'true', karpenter.sh/capacity-type: on-demand, node.kubernetes.io/instance-type: c5.2xlarge,
    topology.kubernetes.io/zone: us-east-1a, kubernetes.io/hostname: n1, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
spec: {providerID: n1}
status:
  allocatable: {cpu: 7910m, memory: 14100Mi, pods: 58}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: nvme}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: local
  local: {path: /mnt/0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values: [n1]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: nvme}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: local
  resources:
    requests: {storage: 10Gi}
  volumeName: nvme
---
apiVersion: v1
kind: Pod
metadata: {name: db-0}
spec:
  containers:
  - name: app
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: '1'}
  nodeName: n1
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: nvme}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: second}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: local
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: db-1}
spec:
  containers:
  - name: app
    image: registry.k8s.io/pause:3.10
    resources:
      requests: {cpu: '1'}
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: second}
