description: Another controller builds web-300's fleet. Tenon adopts it, and hands it back.
manifests: [../workloads/web-300.yaml]
steps:
  # Drift is then the only reason for a node to go.
  - patch: {kind: NodePool, spec: {disruption: {consolidateAfter: Never}}}
  - apply: pools
  - apply: workloads
  - await: settled
  - mark: built
  - switchTo: tenon
  - watchForDrift: 90s
  - mark: adopted
  - switchTo: controller
  - watchForDrift: 90s
  - await: settled
  - mark: handed back
