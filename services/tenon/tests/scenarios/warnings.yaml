# Right: each workload is named for its own fault, and nothing is said of sound, report or idle.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: 100%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sound}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: sound}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sound}
spec: {selector: {matchLabels: {app: sound}}, minAvailable: 50%}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 1
  template:
    metadata: {labels: {app: report}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle}
spec:
  replicas: 0
  template:
    metadata: {labels: {app: idle}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: unsized}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: unsized}}
    spec: {containers: [{name: app}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: unsized}
spec: {selector: {matchLabels: {app: unsized}}, maxUnavailable: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: single}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: single}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: single}
spec: {selector: {matchLabels: {app: single}}, maxUnavailable: 10%}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: unguarded}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: unguarded}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rounded-up}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: rounded-up}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rounded-up}
spec: {selector: {matchLabels: {app: rounded-up}}, minAvailable: 80%}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: frozen}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: frozen}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: frozen}
spec: {selector: {matchLabels: {app: frozen}}, maxUnavailable: 0}
