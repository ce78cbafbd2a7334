{{/* The flags of `muster controller`, as a YAML list. What it would refuse is refused here, before a pod crashes. */}}
{{- define "muster.flags" -}}
{{- $dialects := (include "muster.plan" . | fromYaml).dialects }}
{{- range include "muster.exemptNamespaces" . | fromJsonArray }}
- --exempt-namespace={{ . }}
{{- end }}
{{- with .Values }}
{{- if and .watchNamespaces .watchNamespaceSelector }}
  {{- fail "set watchNamespaces or watchNamespaceSelector, not both" }}
{{- end }}
{{- if and .spark.ingress.urlFormat (not .spark.uiService) }}
  {{- fail "spark.ingress.urlFormat needs spark.uiService" }}
{{- end }}
{{- if and (not .leaderElection) (gt (int .replicas) 1) }}
  {{- fail "without leaderElection, replicas must be 1" }}
{{- end }}
- "--listen=[::]:{{ .port }}"
- {{ print "--log=" .log.level | toJson }}
- --log-format={{ .log.format }}
{{- range $switch, $on := $dialects }}
{{- if not $on }}
- --disable={{ $switch }}
{{- end }}
{{- end }}
{{- range .allowKinds }}
- --allow-kind={{ . }}
{{- end }}
{{- range .spark.batchSchedulers }}
- {{ print "--spark-batch-scheduler=" . | toJson }}
{{- end }}
{{- range $key, $value := .spark.conf }}
- {{ printf "--spark-conf=%s=%s" $key (ternary $value (toJson $value) (kindIs "string" $value)) | replace "$" "$$" | toJson }}
{{- end }}
{{- range .spark.refuseConf }}
- {{ print "--spark-refuse-conf=" . | toJson }}
{{- end }}
{{- range .spark.metricsLabels }}
- {{ print "--spark-metrics-label=" . | toJson }}
{{- end }}
{{- range .watchNamespaces }}
- --watch-namespace={{ . }}
{{- end }}
{{- if ne (int .mcadVersion) 1 }}
- --mcad-version={{ .mcadVersion }}
{{- end }}
{{- range .codeflareUnhealthy }}
- {{ print "--codeflare-unhealthy=" . | toJson }}
{{- end }}
{{- $switches := dict
  "--no-codeflare-unhealthy" (and (kindIs "slice" .codeflareUnhealthy) (empty .codeflareUnhealthy))
  "--no-policy" (not .policy.enabled)
  "--no-leader-election" (not .leaderElection)
  "--no-default-queue" (ternary (not .defaultQueue) (not (empty .queues)) (kindIs "bool" .defaultQueue))
  "--quota-preemption" .quotaPreemption
  "--kueue-labels" .kueueLabels
  "--no-spark-ui-service" (not .spark.uiService)
  "--spark-driver-pdb" .spark.driverPdb
  "--spark-refuse-dangerous-conf" .spark.refuseDangerousConf
}}
{{- range $flag, $on := $switches }}
{{- if $on }}
- {{ $flag }}
{{- end }}
{{- end }}
{{- $settings := dict
  "--watch-namespace-selector" .watchNamespaceSelector
  "--spark-ingress-url-format" .spark.ingress.urlFormat
  "--spark-ingress-class" .spark.ingress.className
  "--spark-ingress-tls" .spark.ingress.tls
  "--spark-ingress-annotations" .spark.ingress.annotations
  "--spark-default-batch-scheduler" .spark.defaultBatchScheduler
  "--spark-default-ttl" .spark.defaultTtl
  "--spark-history-url" .spark.historyUrl
}}
{{- range $flag, $value := $settings }}
{{- if $value }}
- {{ printf "%s=%s" $flag (ternary $value (toJson $value) (kindIs "string" $value)) | toJson }}
{{- end }}
{{- end }}
{{- range .extraArgs }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
