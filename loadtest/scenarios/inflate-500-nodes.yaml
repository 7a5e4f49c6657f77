description: Two replicas of each service take a cluster to 500 nodes, idle there, and return to none.
manifests: [manifests/class.yaml, manifests/four-pods-per-node.yaml]
layout: ha
# A new account may launch two instances a second. One with such fleets has had its limits raised.
rateLimitFactor: 10
env: {EC2_RATE_LIMIT_FACTOR: 10}
patience: 45m
steps:
  - scale: {share: 0.1}
  - apply: pools
  - apply: workloads
  - await: running
  - mark: all pods run
  - await: settled
  # The last nodes have yet to see out their consolidateAfter, and to be marked as consolidatable.
  - watch: 2m
  - mark: at rest
  - watch: 2m
  - mark: idle
  - scale: {replicas: 0}
  - await: no-nodes
  - mark: no nodes
