image:
  # Required: there is no published image. docs/tasks/administrators/install.md says how to build and push one.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry}].
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2
# Without it there can be one replica only.
leaderElection: true

# Each Queue's spec by its name, such as {root.research: {max: {cpu: 100}}}. Helm never deletes a Queue.
queues: {}
# Whether root.default exists without limits. Default: only while `queues` is empty.
defaultQueue: null

# Run work only in these namespaces, which must exist. Muster then has no right to items elsewhere.
watchNamespaces: []
# Or in those with these labels, such as "team=ml,tier!=test".
watchNamespaceSelector: ""

# More kinds of item, such as Report.example.com, or Index.example.com=indices if the plural is irregular.
allowKinds: []

# The APIs that are served beside Muster's own. One that is not named here is on.
dialects:
  mcad: true
  codeflare: true
  codeflare-v1beta1: true
  kubeflow-spark: true
  apache-spark: true
  yunikorn: true
# Whose behaviour AppWrappers of workload.codeflare.dev/v1beta1 have: MCAD 1's or MCAD 2's.
mcadVersion: 1
# The node labels that mark a resource unhealthy for v1beta2, as in docs/reference/codeflare.md. Default: Autopilot's. [] is none.
codeflareUnhealthy: null
# In the trees of MCAD's QuotaSubtrees, evict borrowers and AppWrappers of lower priority.
quotaPreemption: false

spark:
  # These namespaces get the account that drivers need. An account that exists only gains the rights.
  namespaces: []
  serviceAccount: spark
  # The rest is for Kubeflow's SparkApplications.
  uiService: true
  ingress:
    # Such as "spark.example.com/{{$appNamespace}}/{{$appName}}".
    urlFormat: ""
    className: ""
    tls: []
    annotations: {}
  # The values of batchScheduler that are honoured, such as [volcano].
  batchSchedulers: []
  defaultBatchScheduler: ""
  # Honour driverPodDisruptionBudget, which lets an application hold up a node's drain.
  driverPdb: false

crds:
  install: true
  # Replace CRDs that another operator or kubectl installed. Helm also needs --take-ownership for that.
  overwrite: false
  # Which of CodeFlare's two AppWrapper CRDs: v1beta1 or v1beta2. Default: the one that the cluster has, else v1beta2.
  codeflareApi: ""

policy:
  # Without it, whoever may create a wrapper can create every allowed kind.
  enabled: true
  # Let a tenant create a SparkApplication without the right to create its pods, Services and ConfigMaps.
  sparkRightSuffices: false

rbac:
  # Add wrappers of every dialect to Kubernetes' roles view, edit and admin.
  tenantRoles: true
  # Let every user read Queues. Otherwise, bind the ClusterRole muster-queue-reader yourself.
  publicQueues: true

log:
  # A level, or a list of tracing directives.
  level: info
  format: json
# Serves /metrics, /healthz and /readyz.
port: 8080

# These two need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

podDisruptionBudget:
  enabled: true
# Memory grows with the cluster's pods and wrappers, so there is no limit.
resources:
  requests: {cpu: 100m, memory: 128Mi}
# The user is the image's, 65532, or the one that OpenShift assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
