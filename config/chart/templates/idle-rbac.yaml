{{- $name := printf "%s-idle" (include "sluice.fullname" .) }}
{{- /* For cluster-scoped kinds. The rights for namespaced ones are in the runtime role. */}}
{{- $rules := include "sluice.idleRules" (dict "root" . "namespaced" false) }}
{{- if $rules }}
{{ include "sluice.clusterRole" (dict "root" . "name" $name) }}
rules: {{- $rules | indent 2 }}
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "ClusterRole") }}
{{- $events := printf "%s-events" $name }}
---
# Kubernetes keeps the Events of cluster-scoped objects in this namespace.
{{ include "sluice.role" (dict "root" . "name" $events "namespace" "default") }}
rules:
  - { apiGroups: [""], resources: [events], verbs: [create] }
---
{{ include "sluice.binding" (dict "root" . "name" $events "kind" "Role" "namespace" "default") }}
{{- end }}
