base:
  apiVersion: karpenter.sh/v1
  kind: NodeClaim
  spec:
    nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
    requirements: []
accepted:
  - {}
  - {resources.requests: {cpu: 1500m, pods: 3}, expireAfter: Never, taints: [{key: a, effect: NoSchedule}]}
  - requirements:
      - {key: karpenter.sh/nodepool, operator: In, values: [default]}
      - {key: karpenter.k8s.aws/ec2nodeclass, operator: In, values: [default]}
refused:
  - [nodeClassRef, {nodeClassRef: null}]
  - [nodeClassRef.group, {nodeClassRef.group: null}]
  - [nodeClassRef.apiVersion, {nodeClassRef.apiVersion: karpenter.k8s.aws/v1beta1}]
  - [is restricted here, {requirements: [{key: kubernetes.io/hostname, operator: Exists}]}]
  - [only well-known labels, {requirements: [{key: karpenter.sh/team, operator: Exists}]}]
  - [at least one value, {requirements: [{key: a, operator: In, values: []}]}]
  - [at least minValues, {requirements: [{key: a, operator: In, values: [b], minValues: 2}]}]
longest:
  - [requirements, 100, {key: a, operator: Exists}]
