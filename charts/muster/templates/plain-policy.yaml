{{- /* Fills the namespaces and the Kueue switch into files/plain-policy.yaml, as src/engine/admission_policy/plain/ does. */ -}}
{{- if .Values.policy.enabled }}
{{- $namespaces := include "muster.queuedNamespaces" . | fromJson }}
{{- $mutating := include "muster.mutatingVersion" . }}
{{- range (.Files.Get "files/plain-policy.yaml" | fromYaml).objects }}
  {{- if hasPrefix "Mutating" .kind }}{{ $_ := set . "apiVersion" $mutating }}{{ end }}
  {{- if and .apiVersion (or $.Values.kueueLabels (not (hasSuffix ".kueue" .metadata.name))) }}
    {{- with .spec.matchConstraints }}{{ $_ := set . "namespaceSelector" $namespaces }}{{ end }}
    {{- range .spec.variables }}
      {{- if eq .expression "KUEUE" }}{{ $_ := set . "expression" (toJson $.Values.kueueLabels) }}{{ end }}
    {{- end }}
    {{- include "muster.refuseForeign" (list $ .) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
{{- end }}
