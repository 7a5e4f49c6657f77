base:
  apiVersion: karpenter.sh/v1alpha1
  kind: NodeOverlay
  spec:
    requirements: []
accepted:
  - {price: "0.25", weight: 10000}
  - {priceAdjustment: "-100%"}
  - {priceAdjustment: "+250.5%"}
  - {priceAdjustment: "-.05"}
  - {capacity: {hugepages-2Mi: 1Gi, example.com/fuse: 1}}
  - {requirements: [{key: karpenter.sh/nodepool, operator: NotIn, values: [gpu]}]}
refused:
  - [spec.weight, {weight: 10001}]
  - [spec.price, {price: "-1"}]
  - [spec.priceAdjustment, {priceAdjustment: "10%"}]
  - [spec.priceAdjustment, {priceAdjustment: "-101%"}]
  - [exclude each other, {price: "1", priceAdjustment: "+1"}]
  - [only the instance type decides, {capacity: {memory: 1Gi}}]
  - [NotIn needs at least one value, {requirements: [{key: a, operator: NotIn}]}]
  - [minValues, {requirements: [{key: a, operator: Exists, minValues: 1}]}]
  - [is restricted here, {requirements: [{key: karpenter.k8s.aws/instance-tenancy, operator: Exists}]}]
  - [is restricted here, {requirements: [{key: karpenter.k8s.aws/capacity-reservation-id, operator: Exists}]}]
  - [is restricted here, {requirements: [{key: karpenter.k8s.aws/placement-group-id, operator: Exists}]}]
reported:
  - [only the instance type decides, {capacity: {vpc.amazonaws.com/efa: 1}}]
longest:
  - [requirements, 100, {key: a, operator: Exists}]
