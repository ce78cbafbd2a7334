{{/*
What is installed, as YAML:
  parts        those of files/parts.yaml that are on
  dialects     whether each switch is on
  definitions  the CRDs of this release
  notes        what was left alone, and why
An API whose own CRD is another operator's is off, since the policy would refuse what that operator and its users do.
*/}}
{{- define "muster.plan" -}}
{{- $plan := dict "parts" list "dialects" dict "definitions" list "notes" list }}
{{- $seen := dict }}
{{- if and .Values.crds.overwrite (include "muster.isHelm3" .) }}
  {{- fail "crds.overwrite needs Helm 4, since Helm 3 leaves what it adopts unchanged; or apply crds/ with kubectl first" }}
{{- end }}
{{- $takeOver := include "muster.takeOver" . }}
{{- range $part := (.Files.Get "files/parts.yaml" | fromYaml).parts }}
  {{- $on := or (not $part.switch) (dig (toString $part.switch) true $.Values.dialects) }}
  {{- range $part.definitions }}
    {{- if $on }}
      {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .name }}
      {{- $isChosen := true }}
      {{- if .version }}
        {{- $stored := dig "status" "storedVersions" list $live | first }}
        {{- $chosen := coalesce $.Values.crds.codeflareApi $stored "v1beta2" }}
        {{- if and $stored (ne $stored $chosen) }}
          {{- fail (printf "crds.codeflareApi: the CRD %s holds %s objects, which cannot become %s. To switch, let them end and delete the CRD, which deletes them all" .name $stored $chosen) }}
        {{- end }}
        {{- $isChosen = eq .version $chosen }}
      {{- end }}
      {{- $replace := and $.Values.crds.install $.Values.crds.overwrite }}
      {{- if and $live (not $replace) (not (include "muster.hasOwnField" (list $live .ownField))) }}
        {{- $on = not .essential }}
        {{- $fate := ternary (print $part.switch " is off") "is not served" .essential }}
        {{- $note := printf "The CRD %s is another operator's, so it stays and %s. To replace it, add %s." .name $fate $takeOver }}
        {{- $_ := set $plan "notes" (append $plan.notes $note) }}
      {{- else if and $.Values.crds.install $isChosen (not (hasKey $seen .name)) }}
        {{- $_ := set $seen .name true }}
        {{- if or (not $live) $replace (include "muster.owns" (list $ $live)) }}
          {{- $_ := set $plan "definitions" (append $plan.definitions .) }}
        {{- else if eq (toJson (first $live.spec.versions).schema) (toJson (first (include "muster.definition" (list $ .) | fromYaml).spec.versions).schema) }}
          {{- $note := printf "The CRD %s is up to date, but is not this release's. For the chart to upgrade it, add %s." .name $takeOver }}
          {{- $_ := set $plan "notes" (append $plan.notes $note) }}
        {{- else }}
          {{- fail (printf "the CRD %s is from another version of Muster, and is not this release's: add %s, or --set crds.install=false" .name $takeOver) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if $on }}{{ $_ := set $plan "parts" (append $plan.parts $part) }}{{ end }}
  {{- with $part.switch }}{{ $_ := set $plan.dialects . $on }}{{ end }}
{{- end }}
{{- range $switch, $_ := .Values.dialects }}
  {{- if not (hasKey $plan.dialects $switch) }}
    {{- fail (printf "dialects.%s: there is no such API, only %s" $switch (keys $plan.dialects | sortAlpha | join ", ")) }}
  {{- end }}
{{- end }}
{{- toYaml $plan }}
{{- end }}

{{- define "muster.takeOver" -}}
--set crds.overwrite=true --take-ownership --force-conflicts (with Helm 4)
{{- end }}

{{- define "muster.isHelm3" -}}
{{- if regexMatch "^v?3[.]" .Capabilities.HelmVersion.Version }}true{{ end }}
{{- end }}

{{/* (root, entry of a part's definitions): the text of that CRD. */}}
{{- define "muster.definition" -}}
{{- $path := print "definitions/" (last .).file }}
{{- (first .).Files.Get $path | required (printf "the chart lacks %s: `definitions` must be a link to crds/, or a copy of it" $path) }}
{{- end }}

{{/* (CRD, JSON pointer): not empty if one of its schemas has that field. */}}
{{- define "muster.hasOwnField" -}}
{{- $steps := splitList "/" (last .) | compact }}
{{- range (first .).spec.versions }}
  {{- $schema := dig "schema" "openAPIV3Schema" dict . }}
  {{- range $steps }}{{ $schema = get $schema . | default dict }}{{ end }}
  {{- if $schema }}true{{ end }}
{{- end }}
{{- end }}

{{/* (root, live object): not empty if the object is this release's. */}}
{{- define "muster.owns" -}}
{{- $release := (first .).Release }}
{{- $marks := (last .).metadata.annotations | default dict }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") $release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $release.Namespace) }}true{{ end }}
{{- end }}

{{/* (root, cluster-scoped object): fails if the cluster has it already, and it is not this release's. */}}
{{- define "muster.refuseForeign" -}}
{{- $root := first . }}
{{- with last . }}
  {{- $live := lookup .apiVersion .kind "" .metadata.name }}
  {{- if and $live (not $root.Values.crds.overwrite) (not (include "muster.owns" (list $root $live))) }}
    {{- fail (printf "the %s %s is not this release's: delete it, or add %s" .kind .metadata.name (include "muster.takeOver" $root)) }}
  {{- end }}
{{- end }}
{{- end }}
