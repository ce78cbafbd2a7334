{{- $parts := (include "muster.plan" . | fromYaml).parts }}
{{- if .Values.rbac.tenantRoles }}
{{- /* Kubernetes gathers view into edit, and edit into admin. */}}
{{- range list "view" "edit" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.metadata" (list $ (print "muster-" .) "") }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
rules:
  {{- include "muster.rules" (list $parts .) }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.metadata" (list . "muster-queue-reader" "") }}
rules:
  {{- (.Files.Get "files/parts.yaml" | fromYaml).queueReader | toYaml | nindent 2 }}
{{- if .Values.rbac.publicQueues }}
{{- $everyone := dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" "system:authenticated" }}
---
{{ include "muster.binding" (list . "muster-queue-reader" "" "ClusterRole" $everyone) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.metadata" (list . "muster-usage-reader" "") }}
rules:
  {{- (.Files.Get "files/parts.yaml" | fromYaml).usageReader | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.metadata" (list . "muster-spark-driver" "") }}
rules:
  {{- (.Files.Get "files/parts.yaml" | fromYaml).sparkDriver | toYaml | nindent 2 }}
{{- $account := .Values.spark.serviceAccount }}
{{- range .Values.spark.namespaces }}
{{- $live := lookup "v1" "ServiceAccount" . $account }}
{{- if or (not $live) (include "muster.owns" (list $ $live)) }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (list $ $account .) }}
{{- end }}
---
{{ include "muster.binding" (list $ "muster-spark-driver" . "ClusterRole" (dict "kind" "ServiceAccount" "name" $account "namespace" .)) }}
{{- end }}
