description: Every instance in one zone ends without warning, and the zone launches no more.
manifests: [manifests/class.yaml, manifests/spot-first.yaml, manifests/shop.yaml]
steps:
  - apply: pools
  - apply: workloads
  - await: running
  - mark: before
  - loseZone: us-east-1a
  - await: replaced
  - await: running
  - mark: after
  - await: settled
