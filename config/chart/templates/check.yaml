{{- /* `helm test` runs `sluice check`. */}}
{{- $name := printf "%s-check" (include "sluice.fullname" .) }}
{{- $args := list "check" "--config" "/etc/sluice/config/gateway.yaml" }}
{{- with and (not .Values.rbac.allNamespaces) .Values.rbac.namespaces }}{{ $args = concat $args (list "--namespaces" (join "," .)) }}{{ end }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{ include "sluice.hookPod" (dict "root" . "task" "check" "hook" $hook "container" (dict "args" $args) "seconds" 300) }}
{{- if .Values.config.aggregation }}
---
# The only right that the check adds. Any that the gateway could need would hide its absence.
{{ include "sluice.clusterRole" (dict "root" . "name" $name) }}
rules:
  - { apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1alpha1.subresources.sluice.dev], verbs: [get] }
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "ClusterRole") }}
{{- end }}
