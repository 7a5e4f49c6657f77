description: Services with spreads, anti-affinity and disruption budgets rise, fall, rise again and leave.
manifests: [manifests/class.yaml, manifests/spot-first.yaml, manifests/shop.yaml]
steps:
  - apply: pools
  - apply: workloads
  - await: running
  - mark: usual load
  - scale: {share: 3}
  - await: running
  - mark: peak
  - scale: {share: 1}
  - watch: 3m
  - await: settled
  - mark: after the peak
  - scale: {share: 2}
  - await: running
  - mark: second peak
  - scale: {replicas: 0}
  - await: no-nodes
  - mark: no nodes
