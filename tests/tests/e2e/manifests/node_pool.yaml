base:
  apiVersion: karpenter.sh/v1
  kind: NodePool
  spec:
    template:
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
        requirements: []
accepted:
  - {}
  - {weight: 100, limits: {cpu: 1000, memory: 1.5Ti, nodes: "10", nvidia.com/gpu: 0}}
  - {replicas: 0, limits: {nodes: 5}}
  - {limits: null, disruption: null, template.spec.taints: null, template.spec.expireAfter: null}
  - {template.spec.expireAfter: Never, template.spec.terminationGracePeriod: 1h30m0s}
  - template.metadata:
      labels: {team: "", karpenter.sh/capacity-type: spot, node-role.kubernetes.io/web: "true"}
      annotations: {Example.com/Owner: any text}
  - template.spec.taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoExecute}]
    template.spec.startupTaints: [{key: example.com/a, effect: PreferNoSchedule, timeAdded: "2030-01-01T00:00:00Z"}]
  - template.spec.requirements:
      - {key: karpenter.k8s.aws/instance-cpu, operator: Gte, values: ["0"]}
      - {key: karpenter.k8s.aws/instance-memory, operator: Lte, values: ["65536"]}
      - {key: karpenter.k8s.aws/instance-family, operator: Exists, minValues: 50}
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot, newer], minValues: 2}
      - {key: beta.kubernetes.io/arch, operator: NotIn}
      - {key: karpenter.sh.example.com/a, operator: DoesNotExist}
  - disruption:
      consolidationPolicy: Balanced
      consolidateAfter: Never
      budgets: [{}, {nodes: 100%}, {nodes: "0", reasons: [Empty, Drifted], schedule: "@daily", duration: 1h30m}]
  - {disruption: {consolidateAfter: 1m, budgets: []}}
  # Old spellings.
  - {template.spec.nodeClassRef: null}
  - {template.spec.nodeClassRef: {name: gpu}}
  - {template.spec.nodeClassRef: {apiVersion: karpenter.k8s.aws/v1beta1, kind: EC2NodeClass, name: gpu}}
  - {disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: 48h}}
refused:
  - [template, {template: null}]
  - [requirements, {template.spec.requirements: null}]
  - [nodeClassRef.group, {template.spec.nodeClassRef.group: karpenter.k8s.aws/v1}]
  - [spec.weight, {weight: 0}]
  - [spec.weight, {weight: 101}]
  - [spec.replicas, {replicas: -1}]
  - [cannot have a weight, {replicas: 1, weight: 1}]
  - [can limit only nodes, {replicas: 1, limits: {cpu: 1}}]
  - [spec.limits, {limits: {memory: 1GB}}]
  - [expireAfter, {template.spec.expireAfter: 30d}]
  - [terminationGracePeriod, {template.spec.terminationGracePeriod: Never}]
  - [consolidateAfter, {disruption.consolidateAfter: 1.5m}]
  - [consolidationPolicy, {disruption.consolidationPolicy: Always}]
  - ["budgets[0].nodes", {disruption.budgets: [{nodes: 101%}]}]
  - ["budgets[0].reasons", {disruption.budgets: [{reasons: [Expired]}]}]
  - ["budgets[0].schedule", {disruption.budgets: [{schedule: daily, duration: 1h}]}]
  - ["budgets[0].duration", {disruption.budgets: [{schedule: "@daily", duration: 30s}]}]
  - [both schedule and duration, {disruption.budgets: [{schedule: "@daily"}]}]
  - [both schedule and duration, {disruption.budgets: [{duration: 1h}]}]
  - [is restricted here, {template.metadata.labels: {kubernetes.io/hostname: a}}]
  - [is restricted here, {template.metadata.labels: {karpenter.sh/nodepool: a}}]
  - [only well-known labels, {template.metadata.labels: {karpenter.sh/team: a}}]
  - [only well-known labels, {template.metadata.labels: {sub.karpenter.k8s.aws/team: a}}]
  - [metadata.labels, {template.metadata.labels: {team: two words}}]
  - ["taints[0].key", {template.spec.taints: [{effect: NoSchedule}]}]
  - ["taints[0].value", {template.spec.taints: [{key: a, value: "b,c", effect: NoSchedule}]}]
  - ["startupTaints[0].effect", {template.spec.startupTaints: [{key: a, effect: Never}]}]
  - ["requirements[0].key", {template.spec.requirements: [{key: a b, operator: Exists}]}]
  - ["requirements[0].operator", {template.spec.requirements: [{key: a, operator: Equals}]}]
  - [is restricted here, {template.spec.requirements: [{key: kubernetes.io/hostname, operator: Exists}]}]
  - [is restricted here, {template.spec.requirements: [{key: karpenter.sh/nodepool, operator: Exists}]}]
  - [only well-known labels, {template.spec.requirements: [{key: karpenter.k8s.aws/cpus, operator: Exists}]}]
  - [at least one value, {template.spec.requirements: [{key: a, operator: In}]}]
  - [at least minValues, {template.spec.requirements: [{key: a, operator: In, values: [b], minValues: 2}]}]
  - [minValues, {template.spec.requirements: [{key: a, operator: Exists, minValues: 51}]}]
  - [take one integer, {template.spec.requirements: [{key: a, operator: Gt}]}]
  - [take one integer, {template.spec.requirements: [{key: a, operator: Lt, values: ["1", "2"]}]}]
  - [take one integer, {template.spec.requirements: [{key: a, operator: Gte, values: ["-1"]}]}]
  - [take one integer, {template.spec.requirements: [{key: a, operator: Lte, values: [two]}]}]
reported:
  - [comes from nodeClassRef, {template.metadata.labels: {karpenter.k8s.aws/ec2nodeclass: a}}]
  - [comes from nodeClassRef, {template.spec.requirements: [{key: karpenter.k8s.aws/ec2nodeclass, operator: Exists}]}]
  - [not a valid key, {template.metadata.labels: {a b: c}}]
  - [not a valid key, {template.metadata.annotations: {a b: c}}]
  - - not a valid key
    - template.spec.taints: [{key: a123456789b123456789c123456789d123456789e123456789f123456789g123, effect: NoExecute}]
  - [not a label value, {template.spec.taints: [{key: a, value: b/c, effect: NoSchedule}]}]
  - [not a label value, {template.spec.requirements: [{key: a, operator: In, values: ["m5.*"]}]}]
  - - same key and effect
    - template.spec.taints: [{key: a, effect: NoSchedule}]
      template.spec.startupTaints: [{key: a, value: b, effect: NoSchedule}]
  - - one of on-demand, spot, reserved
    - template.spec.requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [ondemand]}]
  - - one of default, dedicated
    - template.spec.requirements: [{key: karpenter.k8s.aws/instance-tenancy, operator: In, values: [host]}]
longest:
  - [template.spec.requirements, 100, {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["1"]}]
  - [disruption.budgets, 50, {nodes: "1"}]
