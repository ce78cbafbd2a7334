{{/* The namespaces whose plain work is never queued, as a JSON list. A held controller could never admit its own pods. */}}
{{- define "muster.exemptNamespaces" -}}
{{- append (.Values.exemptNamespaces | default list) .Release.Namespace | uniq | sortAlpha | toJson }}
{{- end }}

{{/* The API version in which the cluster serves mutating admission policies, or nothing. */}}
{{- define "muster.mutatingVersion" -}}
{{- $served := list }}
{{- range list "admissionregistration.k8s.io/v1" "admissionregistration.k8s.io/v1beta1" }}
  {{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $served = append $served . }}{{ end }}
{{- end }}
{{- first $served | default "" }}
{{- end }}

{{/* One term of a label selector, such as `tier!=test`, as a JSON entry of matchExpressions. */}}
{{- define "muster.selectorTerm" -}}
{{- $word := "[-A-Za-z0-9_./]" }}
{{- $key := regexFind (print $word "+") . }}
{{- $test := trimPrefix $key . | trim }}
{{- if regexMatch (printf `^!\s*%s+$` $word) . }}
  {{- dict "key" $key "operator" "DoesNotExist" | toJson }}
{{- else if and $key (not $test) }}
  {{- dict "key" $key "operator" "Exists" | toJson }}
{{- else if and $key (regexMatch (printf `^((!=|==?)\s*%s*|(not)?in\s*\((%s|[,\s])*\))$` $word $word) $test) }}
  {{- $values := regexReplaceAll `^(!=|==?|(not)?in)|[()\s]` $test "" | splitList "," }}
  {{- dict "key" $key "operator" (ternary "NotIn" "In" (regexMatch "^(!=|notin)" $test)) "values" $values | toJson }}
{{- else }}
  {{- fail (printf "watchNamespaceSelector: %q is not a term of a label selector" .) }}
{{- end }}
{{- end }}

{{/* The selector of the namespaces in the controller's scope that are not exempt by name, as JSON. */}}
{{- define "muster.queuedNamespaces" -}}
{{- $name := "kubernetes.io/metadata.name" }}
{{- $terms := list }}
{{- with .Values.watchNamespaces }}
  {{- $terms = append $terms (dict "key" $name "operator" "In" "values" (uniq . | sortAlpha)) }}
{{- end }}
{{- range regexFindAll `([^,(]|\([^)]*\)?)+` (.Values.watchNamespaceSelector | default "") -1 }}
  {{- $terms = append $terms (include "muster.selectorTerm" (trim .) | fromJson) }}
{{- end }}
{{- $exempt := include "muster.exemptNamespaces" . | fromJsonArray }}
{{- dict "matchExpressions" (append $terms (dict "key" $name "operator" "NotIn" "values" $exempt)) | toJson }}
{{- end }}
