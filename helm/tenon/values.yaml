# Values that Karpenter's chart also has keep their names. docs/install.md explains them.

# Each of these becomes the variable of the flag with the same name: clusterName is CLUSTER_NAME.
# values.schema.json lists them all. One that is empty or left out keeps the default in docs/settings.md.
settings:
  # Required.
  clusterName: ""
  clusterEndpoint: ""
  clusterCABundle: ""
  interruptionQueue: ""
  # Watch and plan beside Karpenter, and change nothing. The services then get no right to, either.
  shadow: false
  # As in {nodeOverlay: true}.
  featureGates: {}

# Any of aws, azure and cluster-api, or [] for only plug-ins and on-premises nodes. See docs/providers.md.
providers: [aws]

# Here and in clusterApi, what is empty keeps its default. See docs/azure.md.
azure:
  # Required.
  subscriptionId: ""
  # Of the identity that the launcher signs in as.
  clientId: ""
  # workload-identity, or managed-identity for that of the launcher's node.
  credential: ""
  # Of the AKS cluster.
  resourceGroup: ""
  location: ""
  nodeResourceGroup: ""
  subnetId: ""
  sshPublicKey: ""
  machinesPool: ""

# See docs/cluster-api.md.
clusterApi:
  # Required. That of the cluster's MachineDeployments.
  namespace: ""
  # Of the Cluster object, if it is not settings.clusterName.
  clusterName: ""
  # A Secret with the management cluster's kubeconfig under this key. Without one, the cluster manages itself.
  kubeconfigSecret: ""
  kubeconfigKey: value
  provisioningTimeout: ""

# The chart installs neither a plug-in nor its CRD. See docs/plug-ins.md.
# - {kind: MetalNodeClass, group: metal.example.com, version: v1, plural: metalnodeclasses, url: "https://metal.infra:9443"}
plugins: []
pluginTls:
  # A Secret whose ca.crt vouches for the plug-ins with https URLs.
  secret: ""
  # Present that Secret's tls.crt and tls.key to them.
  clientCertificate: false

logLevel: info

# Run all services in the pods of one Deployment, for small clusters.
singleDeployment: false

# Of each Deployment.
replicas: 2

# The account that reaches the providers. The launcher and the interruption service run as it.
serviceAccount:
  create: true
  # By default, the release's name.
  name: ""
  annotations: {}

controller:
  image:
    # No image is published: build the Dockerfile, push the result, and name it here.
    repository: tenon
    # By default, the chart's appVersion.
    tag: ""
    digest: ""
  # CPU and memory requests are shared out, so that two replicas of every service together request this much.
  # They default to the limits, or else to 1 CPU and 1Gi. Limits apply to each pod in full.
  resources: {}
  # A variable here replaces the chart's own of that name.
  env: []
  envFrom: []
  extraVolumeMounts: []
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # This takes IPv4 and IPv6. Use 0.0.0.0 on hosts whose kernel has no IPv6.
  bindAddress: "::"
  metrics:
    port: 8080
  healthProbe:
    port: 8081
  grpc:
    port: 8082
  admin:
    port: 8443

# Each service takes `replicas` and `resources` of its own, which are used as they stand.
services:
  batcher: {}
  scheduler: {}
  launcher: {}
  interruption: {}
  disruption: {}
  admin: {}

# Who may use the admin API, as RBAC subjects such as {kind: Group, name: platform}.
admin:
  readers: []
  operators: []
  # Let readers port-forward, as the CLI does from outside the cluster. That opens every pod of the namespace to them.
  readersMayPortForward: false

crds:
  # Install and upgrade the CRDs. They are never deleted.
  enabled: true

flowSchema:
  # Have the API server serve Tenon's Leases with its own leader elections, ahead of Tenon's other writes.
  enabled: true

podPatchPolicy:
  # Where the cluster has ValidatingAdmissionPolicies, let Tenon change nothing of a pod but add a seat's toleration.
  enabled: true

# Mutual TLS between the services. By default a Job issues the certificate and a CronJob renews it.
tls:
  enabled: true
  # A Secret of your own with ca.crt, tls.crt and tls.key, valid for tenon.internal as server and client.
  existingSecret: ""
  certManager:
    enabled: false
    # By default, an authority that the chart sets up for Tenon alone.
    issuerRef: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the metrics port, and the admin port. Empty means anyone.
  metricsFrom: []
  adminFrom: []
  # Everything, because the API server and the providers have no addresses that the chart can know.
  egress: [{}]
  # Further rules for only the launcher and the interruption service, for when you narrow the above.
  providerEgress: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  endpointConfig: {}
alerts:
  enabled: false
  additionalLabels: {}

# A ConfigMap for Grafana's sidecar to find.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

nodeSelector:
  kubernetes.io/os: linux

tolerations:
  - key: CriticalAddonsOnly
    operator: Exists

# Here and in the spread constraints, a term with no labelSelector selects the replicas of the same service.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: DoesNotExist
  podAntiAffinity:
    # Not required, so that one system node is enough.
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          # A replica that is on its way out would push both new ones on to the other node.
          matchLabelKeys: [pod-template-hash]

topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]

# No surge: small system nodes have no room for it.
strategy:
  rollingUpdate:
    maxSurge: 0
    maxUnavailable: 1

podDisruptionBudget:
  maxUnavailable: 1

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

priorityClassName: system-cluster-critical
# Use Default if the cluster's DNS runs on nodes that Tenon launches.
dnsPolicy: ClusterFirst
dnsConfig: {}
# Needs singleDeployment, since the services listen on the same ports.
hostNetwork: false
terminationGracePeriodSeconds: 30
revisionHistoryLimit: 10
imagePullPolicy: IfNotPresent
imagePullSecrets: []
extraVolumes: []
podLabels: {}
podAnnotations: {}
additionalLabels: {}
additionalAnnotations: {}
service:
  annotations: {}
# The start of every object's name. By default, the release's name.
fullnameOverride: ""
