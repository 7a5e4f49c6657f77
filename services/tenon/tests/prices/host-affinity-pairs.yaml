apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: KarpenterNodeRole-sandbox
  amiSelectorTerms:
  - {alias: al2023@latest}
  subnetSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
  securityGroupSelectorTerms:
  - tags: {karpenter.sh/discovery: sandbox}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - key: karpenter.sh/capacity-type
        operator: In
        values: [on-demand]
      - key: kubernetes.io/arch
        operator: In
        values: [amd64]
      - key: karpenter.k8s.aws/instance-category
        operator: In
        values: [c, m, r]
      - key: karpenter.k8s.aws/instance-generation
        operator: Gt
        values: ['2']
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d0, namespace: default}
spec:
  selector:
    matchLabels: {app: d0}
  template:
    metadata:
      labels: {app: d0}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d1, namespace: default}
spec:
  selector:
    matchLabels: {app: d1}
  template:
    metadata:
      labels: {app: d1}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d2, namespace: default}
spec:
  selector:
    matchLabels: {app: d2}
  template:
    metadata:
      labels: {app: d2}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d3, namespace: default}
spec:
  selector:
    matchLabels: {app: d3}
  template:
    metadata:
      labels: {app: d3}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 128Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db0, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db0}
  template:
    metadata:
      labels: {app: db0}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app0, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app0}
  template:
    metadata:
      labels: {app: app0}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db0}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db1, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db1}
  template:
    metadata:
      labels: {app: db1}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app1, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app1}
  template:
    metadata:
      labels: {app: app1}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db1}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db2, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db2}
  template:
    metadata:
      labels: {app: db2}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app2, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app2}
  template:
    metadata:
      labels: {app: app2}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db2}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db3, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db3}
  template:
    metadata:
      labels: {app: db3}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app3, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app3}
  template:
    metadata:
      labels: {app: app3}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db3}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db4, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db4}
  template:
    metadata:
      labels: {app: db4}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app4, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app4}
  template:
    metadata:
      labels: {app: app4}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db4}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db5, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db5}
  template:
    metadata:
      labels: {app: db5}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app5, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app5}
  template:
    metadata:
      labels: {app: app5}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db5}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db6, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db6}
  template:
    metadata:
      labels: {app: db6}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app6, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app6}
  template:
    metadata:
      labels: {app: app6}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db6}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db7, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db7}
  template:
    metadata:
      labels: {app: db7}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app7, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app7}
  template:
    metadata:
      labels: {app: app7}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db7}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db8, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db8}
  template:
    metadata:
      labels: {app: db8}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app8, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app8}
  template:
    metadata:
      labels: {app: app8}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db8}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db9, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db9}
  template:
    metadata:
      labels: {app: db9}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app9, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app9}
  template:
    metadata:
      labels: {app: app9}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db9}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db10, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db10}
  template:
    metadata:
      labels: {app: db10}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app10, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app10}
  template:
    metadata:
      labels: {app: app10}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db10}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db11, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db11}
  template:
    metadata:
      labels: {app: db11}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app11, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app11}
  template:
    metadata:
      labels: {app: app11}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db11}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db12, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db12}
  template:
    metadata:
      labels: {app: db12}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app12, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app12}
  template:
    metadata:
      labels: {app: app12}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db12}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db13, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db13}
  template:
    metadata:
      labels: {app: db13}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app13, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app13}
  template:
    metadata:
      labels: {app: app13}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db13}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db14, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db14}
  template:
    metadata:
      labels: {app: db14}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app14, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app14}
  template:
    metadata:
      labels: {app: app14}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db14}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db15, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db15}
  template:
    metadata:
      labels: {app: db15}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app15, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app15}
  template:
    metadata:
      labels: {app: app15}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db15}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db16, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db16}
  template:
    metadata:
      labels: {app: db16}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app16, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app16}
  template:
    metadata:
      labels: {app: app16}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db16}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db17, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db17}
  template:
    metadata:
      labels: {app: db17}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app17, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app17}
  template:
    metadata:
      labels: {app: app17}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db17}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db18, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db18}
  template:
    metadata:
      labels: {app: db18}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app18, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app18}
  template:
    metadata:
      labels: {app: app18}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db18}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db19, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db19}
  template:
    metadata:
      labels: {app: db19}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app19, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app19}
  template:
    metadata:
      labels: {app: app19}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db19}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db20, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db20}
  template:
    metadata:
      labels: {app: db20}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app20, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app20}
  template:
    metadata:
      labels: {app: app20}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db20}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db21, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db21}
  template:
    metadata:
      labels: {app: db21}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app21, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app21}
  template:
    metadata:
      labels: {app: app21}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db21}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db22, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db22}
  template:
    metadata:
      labels: {app: db22}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app22, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app22}
  template:
    metadata:
      labels: {app: app22}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db22}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db23, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db23}
  template:
    metadata:
      labels: {app: db23}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app23, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app23}
  template:
    metadata:
      labels: {app: app23}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db23}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db24, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db24}
  template:
    metadata:
      labels: {app: db24}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app24, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app24}
  template:
    metadata:
      labels: {app: app24}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db24}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db25, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db25}
  template:
    metadata:
      labels: {app: db25}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app25, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app25}
  template:
    metadata:
      labels: {app: app25}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db25}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db26, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db26}
  template:
    metadata:
      labels: {app: db26}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app26, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app26}
  template:
    metadata:
      labels: {app: app26}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db26}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db27, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db27}
  template:
    metadata:
      labels: {app: db27}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app27, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app27}
  template:
    metadata:
      labels: {app: app27}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db27}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db28, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db28}
  template:
    metadata:
      labels: {app: db28}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app28, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app28}
  template:
    metadata:
      labels: {app: app28}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db28}
              topologyKey: kubernetes.io/hostname
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db29, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db29}
  template:
    metadata:
      labels: {app: db29}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app29, namespace: default}
spec:
  replicas: 1
  selector:
    matchLabels: {app: app29}
  template:
    metadata:
      labels: {app: app29}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: 100m, memory: 256Mi}
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 1
            podAffinityTerm:
              labelSelector:
                matchLabels: {app: db29}
              topologyKey: kubernetes.io/hostname
