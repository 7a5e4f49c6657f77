# The node is being deleted. Right: a new node for web, and none for the protected pod.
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
apiVersion: v1
kind: Node
metadata:
  name: old
  labels: {topology.kubernetes.io/zone: us-east-1a}
  deletionTimestamp: '2025-01-01T00:00:00Z'
status: {allocatable: {cpu: 8, memory: 8Gi, pods: 30}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
  nodeName: old
---
apiVersion: v1
kind: Pod
metadata: {name: protected, annotations: {karpenter.sh/do-not-disrupt: 'true'}}
spec:
  containers: [{name: app, resources: {requests: {cpu: 4}}}]
  nodeName: old
