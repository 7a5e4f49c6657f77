description: A load arrives and triples while all spot capacity and a cheap on-demand type are sold out.
manifests: [manifests/class.yaml, manifests/spot-first.yaml, manifests/shop.yaml]
steps:
  - apply: pools
  - sellOut: {capacityType: spot}
  - sellOut: {instanceType: c6a.2xlarge}
  - apply: workloads
  - await: running
  - mark: usual load
  - scale: {share: 3}
  - await: running
  - mark: tripled
  - await: settled
