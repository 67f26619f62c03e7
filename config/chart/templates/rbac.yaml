{{- $name := include "sluice.fullname" . }}
{{- $runtime := printf "%s-runtime" $name }}
{{- $aggregation := .Values.config.aggregation }}
{{- $reviewsAccess := or $aggregation (include "sluice.previewSecret" .) .Values.config.previews }}
{{- $kubernetes := .Values.config.kubernetes | default dict }}
{{- $watches := $kubernetes.watch }}
{{- $watchesObjects := and $watches (not $kubernetes.kcp) }}
{{- $watchesRbac := gt (float64 (.Values.config.decisionSeconds | default 0)) (float64 (dig "cacheSeconds" 5 .Values.config)) }}
apiVersion: v1
kind: ServiceAccount
{{ include "sluice.metadata" . }}
---
{{ include "sluice.clusterRole" (dict "root" . "name" $name) }}
rules:
  - { apiGroups: [infrastructure.faros.sh], resources: [templates], verbs: [get{{ if $watchesObjects }}, list, watch{{ end }}] }
  {{- if $reviewsAccess }}
  # With no token of the caller's, the gateway asks about their rights and then reads the object itself.
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  # So that a deleted account loses its streams and previews.
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [get] }
  {{- end }}
  {{- if or $reviewsAccess $watchesObjects }}
  - { apiGroups: [infrastructure.faros.sh], resources: [instances], verbs: [get, list, watch] }
  {{- end }}
  {{- range .Values.config.kinds }}
  {{- if or $reviewsAccess .members (and $watchesObjects (not .namespaced)) }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, watch] }
  {{- end }}
  {{- end }}
  {{- if $watchesRbac }}
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch] }
  {{- end }}
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "ClusterRole") }}
---
{{ include "sluice.clusterRole" (dict "root" . "name" $runtime) }}
rules:
  - { apiGroups: [""], resources: [services, secrets], verbs: [get] }
  {{- if $watches }}
  - { apiGroups: [""], resources: [services], verbs: [list, watch] }
  {{- end }}
  {{- range .Values.config.kinds }}
  {{- if and $watchesObjects .namespaced (not $reviewsAccess) }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, watch] }
  {{- end }}
  {{- end }}
  {{- if $watchesRbac }}
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch] }
  {{- end }}
  {{- if eq (dig "kubernetes" "transport" "direct" .Values.config) "apiserver" }}
  {{- $wakes := false }}
  {{- range include "sluice.idleResources" . | fromJsonArray }}{{ $wakes = or $wakes .suspends }}{{ end }}
  {{- if $wakes }}
  # A call that wakes a workload waits for a ready endpoint.
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list] }
  {{- end }}
  - { apiGroups: [""], resources: [services/proxy], verbs: [get, create, update, patch, delete] }
  {{- else }}
  - { apiGroups: [""], resources: [pods], verbs: [get{{ if $watches }}, list, watch{{ end }}] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list{{ if $watches }}, watch{{ end }}] }
  {{- end }}
  {{- $byGroup := dict }}
  {{- range .Values.rbac.activityResources }}
  {{- $parts := splitn "." 2 . }}
  {{- $group := $parts._1 | default "infrastructure.faros.sh" }}
  {{- $_ := set $byGroup $group (append (get $byGroup $group | default list) $parts._0) }}
  {{- end }}
  {{- range $group, $resources := $byGroup }}
  - { apiGroups: [{{ $group | quote }}], resources: {{ toJson $resources }}, verbs: [patch] }
  {{- end }}
{{- range .Values.rbac.namespaces | default (list "") | uniq }}
{{- /* Helm may be about to create the release's own namespace. */}}
{{- if and . (ne (toString .) $.Release.Namespace) (include "sluice.online" $) (not (lookup "v1" "Namespace" "" (toString .))) }}
{{- fail (printf "rbac.namespaces: the namespace %q does not exist, so it cannot hold a RoleBinding. Create it first, or leave it out until it exists" (toString .)) }}
{{- end }}
---
{{ include "sluice.binding" (dict "root" $ "name" $runtime "kind" "ClusterRole" "namespace" .) }}
{{- end }}
{{- if $aggregation }}
---
{{ include "sluice.role" (dict "root" . "name" $name "namespace" "kube-system") }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get] }
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "Role" "namespace" "kube-system") }}
{{- end }}
