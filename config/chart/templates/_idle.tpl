{{/*
The resources that the gateway patches for `idle`, as a JSON list. Each has group, resource, selector, `idleSelector`,
`suspend`, `paths` (each a list of keys), `suspends`, and `namespaces`, which is empty if the right holds in the whole cluster.
*/}}
{{- define "sluice.idleResources" -}}
{{- $found := list }}
{{- $namespaces := .Values.rbac.namespaces | default list | toStrings | uniq }}
{{- range .Values.config.kinds }}
{{- if .idle }}
{{- $leaves := dict "paths" list }}
{{- include "sluice.addLeaves" (dict "to" $leaves "patch" .idle.suspend "parents" list) }}
{{- $entry := merge (pick . "group" "resource" "selector" "namespaced") $leaves (dict "suspends" (not (empty .idle.suspend)) "suspend" .idle.suspend "idleSelector" .idle.selector) }}
{{- $found = append $found (set $entry "namespaces" (ternary $namespaces list (not (empty .namespaced)))) }}
{{- end }}
{{- end }}
{{- /* `--reuse-values` from an older chart gives no `idle`. */}}
{{- $instances := (.Values.idle | default dict).instances | default dict }}
{{- if $instances.enabled }}
{{- $paths := list }}
{{- range $instances.fields }}
{{- if kindIs "slice" . }}{{ $paths = append $paths . }}
{{- else }}{{ $paths = append $paths (regexSplit "[.]" . (ternary 3 -1 (hasPrefix "metadata." .))) }}
{{- end }}
{{- end }}
{{- $found = append $found (dict "group" "infrastructure.faros.sh" "resource" "instances" "paths" $paths "suspends" true) }}
{{- end }}
{{- range $found }}
{{- if or .namespaces $.Values.rbac.patchEverywhere }}
{{- else if .namespaced }}
{{- fail (printf "idle needs the right to patch %s. List the namespaces where the gateway may do so in rbac.namespaces, or allow it in all of them with rbac.patchEverywhere=true" .resource) }}
{{- else }}
{{- fail (printf "idle needs the right to patch %s, which are cluster-scoped, so rbac.namespaces cannot narrow it. Allow it with rbac.patchEverywhere=true" .resource) }}
{{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* A digest of what the gateway can wake, or empty for nothing. While it stays the same, no object is stranded. */}}
{{- define "sluice.suspends" -}}
{{- $terms := list }}
{{- range include "sluice.idleResources" . | fromJsonArray }}
{{- if .suspends }}{{ $terms = append $terms (pick . "group" "resource" "suspend" "paths") }}{{ end }}
{{- end }}
{{- if $terms }}
{{- $kubernetes := (include "sluice.config" . | fromYaml).kubernetes | default dict }}
{{- list $terms (pick $kubernetes "kubeconfig" "namespaces") | toJson | sha256sum }}
{{- end -}}
{{- end }}

{{/* Appends the path of each leaf of `patch` to `to.paths`. Takes to, patch and parents. */}}
{{- define "sluice.addLeaves" -}}
{{- range $key, $value := .patch }}
{{- $path := append $.parents $key }}
{{- if kindIs "map" $value }}{{ include "sluice.addLeaves" (dict "to" $.to "patch" $value "parents" $path) }}
{{- else }}{{ $_ := set $.to "paths" (append $.to.paths $path) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The RBAC rules for a list of those resources. */}}
{{- define "sluice.idleRules" -}}
rules:
  {{- $events := false }}
  {{- range . }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, {{ if .suspends }}list, watch, {{ end }}patch] }
  {{- if eq .resource "instances" }}
  - { apiGroups: [infrastructure.faros.sh], resources: [templates], verbs: [list] }
  {{- end }}
  {{- $events = or $events .namespaced }}
  {{- end }}
  {{- if $events }}
  - { apiGroups: [""], resources: [events], verbs: [create] }
  {{- end }}
{{- end }}
