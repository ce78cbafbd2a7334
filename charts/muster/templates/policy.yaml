{{- /* Fills the allowed kinds and the Spark switch into files/policy.yaml, as src/engine/admission_policy/ does. */ -}}
{{- if .Values.policy.enabled }}
{{- $data := .Files.Get "files/policy.yaml" | fromYaml }}
{{- $resources := $data.resources }}
{{- range .Values.allowKinds }}
  {{- $one := include "muster.allowedKind" . | fromJson }}
  {{- $_ := set $resources (list $one.kind $one.group | compact | join ".") (list $one.plural $one.group | compact | join ".") }}
{{- end }}
{{- $allowed := list }}
{{- range $kind, $resource := $resources }}
  {{- $allowed = append $allowed (list $kind $resource) }}
{{- end }}
{{- $plan := include "muster.plan" . | fromYaml }}
{{- $apis := list }}
{{- $waived := list }}
{{- range $data.apis }}
  {{- $isOn := dig .switch true $plan.dialects }}
  {{- if $isOn }}
    {{- $apis = append $apis . }}
  {{- end }}
  {{- if and .isSpark (or $.Values.policy.sparkRightSuffices (not $isOn)) }}
    {{- $waived = append $waived .kind }}
  {{- end }}
{{- end }}
{{- $filled := dict "ALLOWED" (toJson $allowed) "WAIVED" (toJson $waived) }}
{{- $mutating := include "muster.mutatingVersion" . }}
{{- range $apis }}
{{- range .objects }}
  {{- range .spec.variables }}
    {{- $_ := set . "expression" (get $filled .expression | default .expression) }}
  {{- end }}
  {{- include "muster.refuseForeign" (list $ .) }}
---
{{ toYaml . }}
{{- end }}
{{- range $mutating | empty | ternary list .mutating }}
  {{- $_ := set . "apiVersion" $mutating }}
  {{- include "muster.refuseForeign" (list $ .) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
