# docs/reference/chart-values.md is generated from these comments. The comment above a key describes that value, and a
# line that begins with `muster install:` names the flags of that command for the same setting.

## The controller's image

image:
  # The repository of the controller's image. You must set it, because there is no published image. Build one from the
  # Dockerfile, and push it to your own registry.
  # muster install: --image
  repository: ""
  # The image's tag. If it is empty, the tag is the chart's `appVersion`.
  # muster install: --image
  tag: ""
  # The image's digest, such as `sha256:...`. If it is set, the tag is ignored.
  # muster install: --image
  digest: ""
  # The `imagePullPolicy` of the controller's container.
  pullPolicy: IfNotPresent
# The Secrets that are used to pull the image, such as `[{name: registry}]`.
# muster install: --image-pull-secret
imagePullSecrets: []

## Replicas

# The number of controller pods. One is the leader, and the others stand by.
# muster install: --replicas
replicas: 2
# Whether the replicas elect a leader through a Lease. Without an election there can be only one replica.
leaderElection: true

## Queues, namespaces and kinds

# The Queues to create, as each Queue's spec by its name, such as `{root.research: {max: {cpu: 100}}}`. Helm never
# deletes a Queue. Without Helm, apply Queues with kubectl.
queues: {}
# Whether the queue `root.default` exists without limits although nobody has created it. With null, it exists only
# while `queues` is empty.
# muster install: --no-default-queue
defaultQueue: null
# Muster runs work only in these namespaces, which must exist, and has no permissions for items in any other. An empty
# list means all namespaces.
# muster install: --watch-namespace
watchNamespaces: []
# Muster runs work only in namespaces that have these labels, such as `team=ml,tier!=test`. Its permissions stay
# cluster-wide. You cannot set both this value and `watchNamespaces`.
# muster install: --watch-namespace-selector
watchNamespaceSelector: ""
# Muster never queues the plain Jobs and pods of these namespaces, whatever their labels. The release's own namespace is
# always exempt, and so are those whose names start with `kube-` or `openshift-`.
# muster install: --exempt-namespace
exemptNamespaces: []
# Whether Muster also queues plain Jobs and pods by Kueue's labels and annotations. Stop Kueue first.
# muster install: --kueue-labels
kueueLabels: false
# Further kinds that an item may have, such as `Report.example.com`. The controller gets the permissions for them. If a
# kind's plural is irregular, add it as in `Index.example.com=indices`.
# muster install: --allow-kind
allowKinds: []

## Other projects' APIs

dialects:
  # Whether Muster serves MCAD's AppWrappers of `mcad.ibm.com`. As for every entry of `dialects`, an API that is off
  # gets no CRD, no permissions and no admission policy. MCAD's QuotaSubtrees stay on until `codeflare-v1beta1` is off
  # too.
  # muster install: --disable=mcad
  mcad: true
  # Whether Muster serves CodeFlare's AppWrappers of `workload.codeflare.dev/v1beta2`.
  # muster install: --disable=codeflare
  codeflare: true
  # Whether Muster serves CodeFlare's AppWrappers of `workload.codeflare.dev/v1beta1`.
  # muster install: --disable=codeflare-v1beta1
  codeflare-v1beta1: true
  # Whether Muster serves Kubeflow's SparkApplications, ScheduledSparkApplications and SparkConnects of `sparkoperator.k8s.io`.
  # muster install: --disable=kubeflow-spark
  kubeflow-spark: true
  # Whether Muster serves Apache's SparkApplications and SparkClusters of `spark.apache.org`.
  # muster install: --disable=apache-spark
  apache-spark: true
  # Whether Muster serves YuniKorn's Applications of `yunikorn.apache.org`.
  # muster install: --disable=yunikorn
  yunikorn: true
# Whether AppWrappers of `workload.codeflare.dev/v1beta1` behave as under MCAD 1 or as under MCAD 2.
# muster install: --mcad-version
mcadVersion: 1
# The node labels that mark a resource as unhealthy for AppWrappers of v1beta2, each written as
# `RESOURCE:LABEL=VALUE:EFFECT`. With null, Muster uses the labels of Autopilot. With an empty list, it uses none.
# muster install: --codeflare-unhealthy, --no-codeflare-unhealthy
codeflareUnhealthy: null
# Whether AppWrappers in MCAD's quota trees may evict borrowers and AppWrappers of lower priority.
# muster install: --quota-preemption
quotaPreemption: false

## Spark

spark:
  # The namespaces that get the service account that Spark drivers need, with its permissions. An account that exists
  # already only gains the permissions.
  # muster install: --spark-namespace
  namespaces: []
  # The name of the Spark drivers' service account.
  # muster install: --spark-account
  serviceAccount: spark
  # Whether a Kubeflow SparkApplication gets a Service for Spark's web UI.
  # muster install: --no-spark-ui-service
  uiService: true
  ingress:
    # Gives the web UI of each Kubeflow SparkApplication an Ingress at this host and path, such as
    # `spark.example.com/{{$appNamespace}}/{{$appName}}`. Muster also fills in `{{$appId}}`. It needs `spark.uiService`.
    # muster install: --spark-ingress-url-format
    urlFormat: ""
    # The `ingressClassName` of the Ingresses for the web UI and the driver of a Kubeflow SparkApplication.
    # muster install: --spark-ingress-class
    className: ""
    # The `tls` list of a Kubeflow SparkApplication's Ingresses, unless the application sets its own.
    # muster install: --spark-ingress-tls
    tls: []
    # The annotations of a Kubeflow SparkApplication's Ingresses, unless the application sets its own.
    # muster install: --spark-ingress-annotations
    annotations: {}
  # The values of `batchScheduler` with which a Kubeflow SparkApplication may choose a quota back end, such as
  # `[volcano]`.
  # muster install: --spark-batch-scheduler
  batchSchedulers: []
  # The `batchScheduler` of Kubeflow SparkApplications that name none. It must also be in `spark.batchSchedulers`.
  # muster install: --spark-default-batch-scheduler
  defaultBatchScheduler: ""
  # Whether Muster honours the `driverPodDisruptionBudget` of a Kubeflow SparkApplication, which lets the application
  # hold up the drain of a node.
  # muster install: --spark-driver-pdb
  driverPdb: false
  # Spark settings for every SparkApplication, SparkConnect and SparkCluster that does not set them, by their keys.
  # muster install: --spark-conf
  conf: {}
  # Whether Muster refuses the Spark settings that choose a master, credentials, a service account, a scheduler, a
  # hostPath volume or feature steps.
  # muster install: --spark-refuse-dangerous-conf
  refuseDangerousConf: false
  # Patterns of further Spark settings that Muster refuses, such as `[spark.jars.*]`.
  # muster install: --spark-refuse-conf
  refuseConf: []
  # How long an ended SparkApplication is kept if it has no time to live of its own, such as `72h`. Empty means for ever.
  # muster install: --spark-default-ttl
  defaultTtl: ""
  # The address of a Spark history server. Applications that write an event log get a link to it when they end.
  # muster install: --spark-history-url
  historyUrl: ""
  # The labels of Kubeflow SparkApplications that the operator's metrics carry, such as `[app_type, namespace]`.
  # muster install: --spark-metrics-label
  metricsLabels: []

## CRDs

crds:
  # Whether the chart installs and upgrades the CRDs.
  install: true
  # Whether the chart replaces CRDs that another operator or kubectl has installed. For that you need Helm 4, and its
  # flags `--take-ownership` and `--force-conflicts`.
  # muster install: --overwrite-crds
  overwrite: false
  # Which of CodeFlare's two AppWrapper CRDs to install. If it is empty, the chart keeps the one that the cluster has,
  # or else installs v1beta2.
  # muster install: --codeflare-api
  codeflareApi: ""

## Permissions

policy:
  # Whether the chart installs the admission policy. Without the policy, whoever may create a wrapper can create every
  # allowed kind of item, and nothing holds plain work whose author has not suspended or gated it.
  # muster install: --no-policy
  enabled: true
  # Whether a tenant may create a SparkApplication without permission to create its pods, Services and ConfigMaps.
  # muster install: --spark-right-suffices
  sparkRightSuffices: false

rbac:
  # Whether the Kubernetes roles `view`, `edit` and `admin` cover wrappers of every dialect.
  # muster install: --no-tenant-roles
  tenantRoles: true
  # Whether every user may read Queues and the Lease `muster`. If not, bind the ClusterRole `muster-queue-reader`
  # yourself.
  # muster install: --no-public-queues
  publicQueues: true

## Logs and monitoring

log:
  # What the controller logs: a level such as `debug`, or a list of tracing directives.
  # muster install: --log
  level: info
  # The format of the controller's log.
  # muster install: --log-format
  format: json
# The port on which the controller serves `/metrics`, `/healthz`, `/readyz` and `/watches`.
port: 8080

serviceMonitor:
  # Whether the chart creates a ServiceMonitor for the controller. It needs the CRDs of the Prometheus operator.
  enabled: false
  # How often Prometheus scrapes the controller.
  interval: 30s
  # Further labels for the ServiceMonitor, such as those by which your Prometheus selects it.
  labels: {}
prometheusRule:
  # Whether the chart creates a PrometheusRule with Muster's alerts. It needs the CRDs of the Prometheus operator.
  enabled: false
  # Further labels for the PrometheusRule, such as those by which your Prometheus selects it.
  labels: {}
grafanaDashboard:
  # Whether the chart creates a ConfigMap with Muster's dashboard, for Grafana's dashboard sidecar.
  enabled: false
  # The labels by which Grafana's sidecar finds the ConfigMap.
  labels: {grafana_dashboard: "1"}

## The controller's pods

podDisruptionBudget:
  # Whether the chart creates a PodDisruptionBudget that lets only one controller pod be evicted at a time.
  enabled: true
# The resources of the controller's container. There is no memory limit by default, because the controller's memory
# grows with the number of pods and wrappers in the cluster.
resources:
  requests: {cpu: 100m, memory: 128Mi}
# The security context of the controller's pods. The default names no user, so the pods run as the image's user, 65532,
# or as the user that OpenShift assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
# The security context of the controller's container. With the defaults of this value and of `podSecurityContext`, the
# pods meet the `restricted` Pod Security Standard.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# The PriorityClass of the controller's pods.
priorityClassName: ""
# The node selector of the controller's pods.
nodeSelector: {}
# The tolerations of the controller's pods.
tolerations: []
# The affinity of the controller's pods.
affinity: {}
# Further labels for the controller's pods.
podLabels: {}
# Annotations for the controller's pods.
podAnnotations: {}
# Further arguments for `muster controller`.
extraArgs: []
# Environment variables for the controller's container, written as in a container's `env`.
extraEnv: []
