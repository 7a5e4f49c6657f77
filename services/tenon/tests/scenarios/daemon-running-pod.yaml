# Only the DaemonSet's running pod shows that it takes 2 CPUs. Right: one c5.2xlarge.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, c5.2xlarge]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: app}]}}
---
apiVersion: v1
kind: Node
metadata: {name: full, labels: {topology.kubernetes.io/zone: us-east-1a}}
status: {allocatable: {cpu: 2, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-x
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent}]
spec:
  containers: [{name: app, resources: {requests: {cpu: 2}}}]
  nodeName: full
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 3}}}]}
