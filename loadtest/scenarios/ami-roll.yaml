description: A new image replaces every node, within the pools' and the pods' disruption budgets.
manifests: [manifests/class.yaml, manifests/spot-first.yaml, manifests/shop.yaml]
patience: 20m
steps:
  - apply: pools
  - apply: workloads
  - await: settled
  - mark: old image
  - patch: {kind: EC2NodeClass, spec: {amiSelectorTerms: [{alias: al2023@latest}]}}
  - await: replaced
  - await: running
  - mark: new image
  - await: settled
