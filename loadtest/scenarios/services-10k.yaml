description: 400 Deployments with 10,000 pods arrive at a pool that is ready. Measures latency, CPU time and memory.
manifests: [../workloads/services-10k.yaml]
patience: 25m
steps:
  - patch: {kind: NodePool, spec: {disruption: {consolidateAfter: Never}}}
  - apply: pools
  - apply: workloads
  - await: running
  - mark: all pods run
