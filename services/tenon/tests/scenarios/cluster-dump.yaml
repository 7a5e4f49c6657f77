# A Deployment of three has one pod running, one pending and one failed. Right: room for two.
apiVersion: v1
kind: List
items:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: general}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
  - apiVersion: v1
    kind: Node
    metadata: {name: full, labels: {topology.kubernetes.io/zone: us-east-1a}}
    status: {allocatable: {cpu: 1, memory: 8Gi, pods: 30}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 3
      template:
        metadata: {labels: {app: web}}
        spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: web-5d9
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web}]
    spec:
      replicas: 2
      template:
        metadata: {labels: {app: web-5d9}}
        spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-5d9-running
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d9, uid: web-5d9}]
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}], nodeName: full}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-5d9-pending
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d9, uid: web-5d9}]
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-5d9-failed
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d9, uid: web-5d9}]
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}], nodeName: full}
    status: {phase: Failed}
