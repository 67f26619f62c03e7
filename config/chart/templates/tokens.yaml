{{- $name := include "sluice.fullname" . }}
{{- with include "sluice.tokenSecret" . }}
{{ include "sluice.keySecret" (dict "root" $ "owner" "token" "name" . "values" ($.Values.tokens | default dict)) }}
{{- end }}
{{- $namespace := include "sluice.revocationNamespace" . }}
{{- /* With a kubeconfig, a namespace that the user has named may exist only in another cluster. */}}
{{- if and $namespace (or (eq $namespace .Release.Namespace) (not (include "sluice.ownKubeconfig" .))) }}
{{- $role := printf "%s-revocations" $name }}
---
{{ include "sluice.role" (dict "root" . "name" $role "namespace" $namespace) }}
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete] }
---
{{ include "sluice.binding" (dict "root" . "name" $role "kind" "Role" "namespace" $namespace) }}
{{- end }}
{{ include "sluice.routes" (dict "root" . "name" (printf "%s-direct" $name) "url" .Values.publicUrl "values" .Values "urlKey" "publicUrl" "prefix" "") }}
