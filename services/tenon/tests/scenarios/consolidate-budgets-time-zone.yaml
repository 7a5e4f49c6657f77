# flags: -f budgets/nodes.yaml --consolidate --moves --now 2026-01-15T12:00:00Z
# 12:00 in UTC is 04:00 in Los Angeles. Right: two nodes go at a time, for any reason.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general, annotations: {tenon.sh/budget-time-zone: America/Los_Angeles}}
spec:
  disruption:
    consolidateAfter: 0s
    budgets:
      - {nodes: "2"}
      - {nodes: "1", reasons: [Empty, Drifted], schedule: "0 7 * * *", duration: 20h}
      - {nodes: "0", reasons: [Underutilized], schedule: "0 7 * * *", duration: 20h}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge]}
