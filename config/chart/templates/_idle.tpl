{{/*
The resources that the gateway patches for `idle`, as a JSON list. Each has group, resource, selector, `idleSelector`,
`suspend`, `paths` (each a list of keys), `suspends` and `namespaced`.
*/}}
{{- define "sluice.idleResources" -}}
{{- $found := list }}
{{- range .Values.config.kinds }}
{{- if .idle }}
{{- $leaves := dict "paths" list }}
{{- include "sluice.addLeaves" (dict "to" $leaves "patch" .idle.suspend "parents" list) }}
{{- $entry := merge (pick . "group" "resource" "selector" "namespaced") $leaves (dict "suspends" (not (empty .idle.suspend)) "suspend" .idle.suspend "idleSelector" .idle.selector) }}
{{- $found = append $found $entry }}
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
{{- if or $.Values.rbac.patchEverywhere (and .namespaced (not $.Values.rbac.allNamespaces)) }}
{{- else if .namespaced }}
{{- fail (printf "idle needs the right to patch %s. Set rbac.namespaces in place of rbac.allNamespaces, or allow it in all of them with rbac.patchEverywhere=true" .resource) }}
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
{{- $where := pick $kubernetes "kubeconfig" "namespaces" }}
{{- if not (or $where.namespaces .Values.rbac.allNamespaces) }}
{{- $_ := set $where "namespaces" (.Values.rbac.namespaces | default list | toStrings | uniq) }}
{{- end }}
{{- list $terms $where | toJson | sha256sum }}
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

{{/* The RBAC rules for those resources that are namespaced, or for those that are not. Takes root and namespaced. */}}
{{- define "sluice.idleRules" -}}
{{- $events := false }}
{{- range include "sluice.idleResources" .root | fromJsonArray }}
{{- if eq (not .namespaced) (not $.namespaced) }}
- { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, {{ if .suspends }}list, watch, {{ end }}patch] }
{{- if eq .resource "instances" }}
- { apiGroups: [infrastructure.faros.sh], resources: [templates], verbs: [list] }
{{- end }}
{{- $events = .namespaced }}
{{- end }}
{{- end }}
{{- if $events }}
- { apiGroups: [""], resources: [events], verbs: [create] }
{{- end }}
{{- end }}
