# Right: the heavier pool is paused, so the other one launches.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: paused, annotations: {tenon.sh/paused: "disruption, provisioning"}}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large]}
  weight: 10
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general, annotations: {tenon.sh/paused: disruption}}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: app, resources: {requests: {cpu: 1}}}]
