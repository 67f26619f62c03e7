{{- define "sluice.fullname" -}}
{{- ternary .Release.Name (printf "%s-sluice" .Release.Name) (contains "sluice" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sluice.labels" -}}
{{ include "sluice.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "sluice.metadata" -}}
metadata:
  name: {{ include "sluice.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
{{- end }}

{{- define "sluice.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (printf "%s-tls" (include "sluice.fullname" .)) -}}
{{- end }}

{{- define "sluice.config" -}}
{{- if and .Values.config.aggregation (not .Values.tls.enabled) }}
{{- fail "config.aggregation needs tls.enabled" }}
{{- end }}
{{- $listen := dict "host" "0.0.0.0" "port" 8443 }}
{{- if .Values.tls.enabled }}
{{- $_ := set $listen "tls" (dict "certFile" "/etc/sluice/tls/tls.crt" "keyFile" "/etc/sluice/tls/tls.key") }}
{{- end }}
{{- $own := dict "apiVersion" "sluice.dev/v1alpha1" "kind" "GatewayConfig" "listen" $listen "admin" (dict "host" "0.0.0.0" "port" 9090) }}
{{- merge $own (omit .Values.config "listen" "admin") | toYaml }}
{{- end }}

{{/* Binds the gateway to a role. Takes root, name, kind and, for a RoleBinding, namespace. */}}
{{- define "sluice.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "sluice.labels" .root | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "sluice.fullname" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* The head of a ClusterRole. Takes root and name. */}}
{{- define "sluice.clusterRole" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .name }}
  labels: {{- include "sluice.labels" .root | nindent 4 }}
{{- end }}
