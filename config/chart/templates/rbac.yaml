{{- $name := include "sluice.fullname" . }}
{{- $runtime := printf "%s-runtime" $name }}
{{- $aggregation := .Values.config.aggregation }}
{{- $reviewsAccess := or $aggregation (include "sluice.sealsIdentities" .) }}
{{- $kubernetes := .Values.config.kubernetes | default dict }}
{{- $watches := $kubernetes.watch }}
{{- $watchesObjects := and $watches (not $kubernetes.kcp) }}
{{- $watchesRbac := gt (float64 (.Values.config.decisionSeconds | default 0)) (float64 (dig "cacheSeconds" 5 .Values.config)) }}
{{- $instances := include "sluice.instances" . }}
{{- $rbac := .Values.rbac }}
{{- if and (not $rbac.namespaces) (not (kindIs "bool" $rbac.allNamespaces)) }}
{{- fail (printf "say where the gateway may reach workloads. Set rbac.namespaces={a,b} for those namespaces, or rbac.allNamespaces=true for all of them, or rbac.allNamespaces=false to bind the ClusterRole %s yourself" $runtime) }}
{{- end }}

{{- /* A kind is read in the whole cluster unless a binding in each namespace can do. */}}
{{- $readEverywhere := list }}
{{- $readWhereBound := list }}
{{- range include "sluice.kinds" . | fromJsonArray }}
{{- $isSought := and .namespaced (.idle | default dict).suspend (not $kubernetes.namespaces) }}
{{- if or $reviewsAccess .members .pods $isSought (and $watchesObjects (not .namespaced)) }}{{ $readEverywhere = append $readEverywhere . }}
{{- else if $watchesObjects }}{{ $readWhereBound = append $readWhereBound . }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "sluice.metadata" . }}
---
{{ include "sluice.clusterRole" (dict "root" . "name" $name) }}
rules:
  {{- if $instances }}
  {{- $lists := or $watchesObjects (include "sluice.instancePods" . | fromJson) }}
  - { apiGroups: [infrastructure.faros.sh], resources: [templates], verbs: [get{{ if $lists }}, list, watch{{ end }}] }
  {{- end }}
  {{- if $reviewsAccess }}
  # With no token of the caller's, the gateway asks about their rights and then reads the object itself.
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  # So that a deleted account loses its streams, tokens and previews.
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [get] }
  {{- end }}
  {{- range $readEverywhere }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, watch] }
  {{- end }}
  {{- if $watchesRbac }}
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch] }
  {{- end }}
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "ClusterRole") }}
---
{{ include "sluice.clusterRole" (dict "root" . "name" $runtime) }}
rules:
  {{- include "sluice.serviceRules" . | nindent 2 }}
  {{- include "sluice.podsRules" . | nindent 2 }}
  {{- range $readWhereBound }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, watch] }
  {{- end }}
  {{- if $watchesRbac }}
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch] }
  {{- end }}
  {{- include "sluice.idleRules" (dict "root" . "namespaced" true) | nindent 2 }}
  {{- $byGroup := dict }}
  {{- range ternary ($rbac.activityResources | default list) list (not (empty $instances)) }}
  {{- $parts := splitn "." 2 . }}
  {{- $group := $parts._1 | default "infrastructure.faros.sh" }}
  {{- $_ := set $byGroup $group (append (get $byGroup $group | default list) $parts._0) }}
  {{- end }}
  {{- range $group, $resources := $byGroup }}
  - { apiGroups: [{{ $group | quote }}], resources: {{ toJson $resources }}, verbs: [patch] }
  {{- end }}
{{- range ternary (list "") ($rbac.namespaces | default list) (not (empty $rbac.allNamespaces)) | uniq }}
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
