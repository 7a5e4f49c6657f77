description: Every kind of fault strikes, in the seed's order, while the load rises and falls and a pool drifts.
manifests: [manifests/class.yaml, manifests/spot-first.yaml, manifests/shop.yaml]
layout: ha
# The defaults would have each run wait a quarter of an hour for the nodes that never join.
env: {REGISTRATION_TIMEOUT: 60s, MOVE_TIMEOUT: 120s}
steps:
  - apply: pools
  - apply: workloads
  - await: running
  - mark: before
  - chaos: {for: 2m, every: 4s}
  - scale: {share: 2}
  - watch: 40s
  - patch: {kind: NodePool, name: spot, spec: {template: {metadata: {labels: {generation: second}}}}}
  - scale: {share: 0.7}
  - watch: 50s
  - scale: {share: 1.3}
  - await: calm
  - mark: faults stop
  - await: running
  - mark: all pods run
  - await: settled
  - mark: settled
  - patch: {kind: NodePool, spec: {disruption: {consolidateAfter: 0s, budgets: [{nodes: 100%}]}}}
  - scale: {replicas: 0}
  - await: no-nodes
