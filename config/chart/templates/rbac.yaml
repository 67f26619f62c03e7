{{- $name := include "sluice.fullname" . }}
{{- $runtime := printf "%s-runtime" $name }}
{{- $aggregation := .Values.config.aggregation }}
apiVersion: v1
kind: ServiceAccount
{{ include "sluice.metadata" . }}
---
{{ include "sluice.clusterRole" (dict "root" . "name" $name) }}
rules:
  - { apiGroups: [infrastructure.faros.sh], resources: [templates], verbs: [get] }
  {{- if $aggregation }}
  # With no token of the caller's, the gateway asks about their rights and then reads the object itself.
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  - { apiGroups: [infrastructure.faros.sh], resources: [instances], verbs: [get] }
  {{- end }}
  {{- range .Values.config.kinds }}
  {{- if or $aggregation .members }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get] }
  {{- end }}
  {{- end }}
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "ClusterRole") }}
---
{{ include "sluice.clusterRole" (dict "root" . "name" $runtime) }}
rules:
  - { apiGroups: [""], resources: [services, secrets], verbs: [get] }
  {{- if eq (dig "kubernetes" "transport" "direct" .Values.config) "apiserver" }}
  - { apiGroups: [""], resources: [services/proxy], verbs: [get, create, update, patch, delete] }
  {{- else }}
  - { apiGroups: [""], resources: [pods], verbs: [get] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list] }
  {{- end }}
  {{- with .Values.rbac.activityResources }}
  - { apiGroups: [infrastructure.faros.sh], resources: {{ toJson . }}, verbs: [patch] }
  {{- end }}
{{- range .Values.rbac.namespaces | default (list "") }}
---
{{ include "sluice.binding" (dict "root" $ "name" $runtime "kind" "ClusterRole" "namespace" .) }}
{{- end }}
{{- if $aggregation }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: kube-system
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get] }
---
{{ include "sluice.binding" (dict "root" . "name" $name "kind" "Role" "namespace" "kube-system") }}
{{- end }}
