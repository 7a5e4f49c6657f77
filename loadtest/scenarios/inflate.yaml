description: Scales a Deployment from 0 to 100 pods of one CPU, and back to no nodes.
manifests: [manifests/class.yaml, manifests/inflate.yaml]
steps:
  - apply: pools
  - apply: workloads
  - await: running
  - mark: all pods run
  - await: settled
  - scale: {replicas: 0}
  - await: no-nodes
  - mark: no nodes
