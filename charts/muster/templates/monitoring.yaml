{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "muster.metadata" (list . "muster" .Release.Namespace) }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  endpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "muster.metadata" (list . "muster" .Release.Namespace) }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
{{- $alerts := .Files.Get "monitoring/alerts.yaml" | required "the chart lacks monitoring/alerts.yaml" | fromYaml }}
{{- /* With the policy turned off on purpose, its alert would always fire. */}}
{{- range $group := $alerts.groups }}
  {{- $rules := list }}
  {{- range $group.rules }}
    {{- if or $.Values.policy.enabled (ne .alert "MusterAdmissionPolicyMissing") }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
  {{- $_ := set $group "rules" $rules }}
{{- end }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list . "muster-dashboard" .Release.Namespace) }}
    {{- with .Values.grafanaDashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  muster.json: {{ .Files.Get "monitoring/dashboard.json" | required "the chart lacks monitoring/dashboard.json" | toJson }}
{{- end }}
