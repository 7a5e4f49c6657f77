# Right: 2 pods of the Job, 3 of the CronJob and 1 of the controller. The suspended Job has none.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.2xlarge]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  parallelism: 5
  completions: 2
  template:
    metadata: {labels: {app: job}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: suspended}
spec:
  suspend: true
  template:
    metadata: {labels: {app: suspended}}
    spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: '@daily'
  jobTemplate:
    spec:
      parallelism: 3
      template: {spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: legacy}
spec:
  template: {spec: {containers: [{name: app, resources: {requests: {cpu: 1}}}]}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
