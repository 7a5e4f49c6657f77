description: How far and how soon the bill follows when every Deployment of web-2k is halved.
manifests: [../workloads/web-2k.yaml]
patience: 15m
steps:
  # One plan is made for all pods, and no node goes before they run.
  - patch: {kind: NodePool, spec: {disruption: {consolidateAfter: Never}}}
  - apply: workloads
  - await: pending
  - apply: pools
  - await: running
  - mark: all pods run
  - scale: {share: 0.5}
  - patch: {kind: NodePool, spec: {disruption: {consolidateAfter: 30s}}}
  - watch: 30m
  - mark: 30 minutes later
  # A bill counts only if the pods still have room.
  - await: running
