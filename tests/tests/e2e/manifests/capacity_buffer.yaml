base:
  apiVersion: autoscaling.x-k8s.io/v1beta1
  kind: CapacityBuffer
  spec:
    scalableRef: {apiGroup: apps, kind: Deployment, name: web}
accepted:
  - {percentage: 150, replicas: 0}
  - {scalableRef: null, podTemplateRef.name: web, replicas: 2}
  - {scalableRef: null, podTemplateRef.name: web, limits: {cpu: 8}}
refused:
  - [spec.replicas, {replicas: -1}]
  - [spec.percentage, {percentage: -1}]
  - [scalableRef, {scalableRef.name: null}]
  - [exclude each other, {podTemplateRef.name: web, replicas: 1}]
  - [needs replicas or limits, {scalableRef: null, podTemplateRef.name: web}]
reported:
  - [needs podTemplateRef or scalableRef, {scalableRef: null, replicas: 1}]
  - [is not Deployment, {scalableRef.kind: Job}]
