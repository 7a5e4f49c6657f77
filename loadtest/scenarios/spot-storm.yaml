description: The cloud takes back half of the spot instances at once, and then half of them again.
manifests: [manifests/class.yaml, manifests/spot-first.yaml, manifests/shop.yaml]
steps:
  - patch: {kind: NodePool, name: spot, spec: {limits: null}}
  - scale: {share: 2}
  - apply: pools
  - apply: workloads
  - await: running
  - mark: before
  - interrupt: 0.5
  - await: replaced
  - interrupt: 0.5
  - await: replaced
  - await: running
  - mark: after
  - await: settled
