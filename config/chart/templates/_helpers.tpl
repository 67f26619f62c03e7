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

{{/* Empty unless the chart sets previews up. `--reuse-values` from an older chart gives no such section. */}}
{{- define "sluice.previewSecret" -}}
{{- with .Values.previews }}
{{- if .url }}{{ .existingSecret | default (printf "%s-previews" (include "sluice.fullname" $)) }}{{ end }}
{{- end -}}
{{- end }}

{{/* Empty unless the chart mounts the block list. `--reuse-values` from an older chart gives no such section. */}}
{{- define "sluice.blockConfigMap" -}}
{{- $block := .Values.block | default dict }}
{{- if and (dig "enabled" true $block) (not .Values.config.block) }}
{{- $block.configMap | default (printf "%s-block" (include "sluice.fullname" .)) }}
{{- end -}}
{{- end }}

{{/* Empty where `lookup` has no cluster to ask, as in `helm template`. */}}
{{- define "sluice.online" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end -}}
{{- end }}

{{/* Not "::" everywhere, since a node with IPv6 turned off cannot listen on it. */}}
{{- define "sluice.listenHost" -}}
{{- if .Values.listenHost }}{{ .Values.listenHost }}
{{- else if lookup "v1" "Service" "default" "kubernetes" | dig "spec" "clusterIP" "" | contains ":" }}::
{{- else }}0.0.0.0
{{- end -}}
{{- end }}

{{/* `--reuse-values` from an older chart gives none. */}}
{{- define "sluice.listenPort" -}}
{{- .Values.listenPort | default 8443 -}}
{{- end }}

{{- define "sluice.config" -}}
{{- if and .Values.config.aggregation (not .Values.tls.enabled) }}
{{- fail "config.aggregation needs tls.enabled" }}
{{- end }}
{{- $host := include "sluice.listenHost" . }}
{{- $listen := dict "host" $host "port" (include "sluice.listenPort" . | int) }}
{{- with (.Values.config.listen | default dict).trustedProxies }}
{{- $_ := set $listen "trustedProxies" . }}
{{- end }}
{{- if .Values.tls.enabled }}
{{- $_ := set $listen "tls" (dict "certFile" "/etc/sluice/tls/tls.crt" "keyFile" "/etc/sluice/tls/tls.key") }}
{{- end }}
{{- $own := dict "apiVersion" "sluice.dev/v1alpha1" "kind" "GatewayConfig" "listen" $listen "admin" (dict "host" $host "port" 9090) }}
{{- if (.Values.config.admin | default dict).calls }}
{{- $_ := set $own.admin "calls" true }}
{{- end }}
{{- if include "sluice.blockConfigMap" . }}
{{- $_ := set $own "block" (dict "file" "/etc/sluice/block/block.yaml" "optional" true) }}
{{- end }}
{{- if include "sluice.previewSecret" . }}
{{- if .Values.config.previews }}
{{- fail "set previews or config.previews, not both" }}
{{- end }}
{{- $keyFiles := include "sluice.keyFiles" (dict "owner" "preview" "folder" "previews" "values" .Values.previews) | fromJsonArray }}
{{- $settings := omit .Values.previews "existingSecret" "keyNames" "ingress" "httpRoute" }}
{{- $_ := set $own "previews" (set $settings "keyFiles" $keyFiles) }}
{{- end }}
{{- $tokens := dict }}
{{- if include "sluice.tokenSecret" . }}
{{- $_ := set $tokens "keyFiles" (include "sluice.keyFiles" (dict "owner" "token" "folder" "token-keys" "values" .Values.tokens) | fromJsonArray) }}
{{- end }}
{{- with include "sluice.revocationNamespace" . }}{{ $_ := set $tokens "namespace" . }}{{ end }}
{{- with $tokens }}{{ $_ := set $own "tokens" . }}{{ end }}
{{- with .Values.publicUrl }}
{{- if $.Values.config.publicUrl }}{{ fail "set publicUrl or config.publicUrl, not both" }}{{ end }}
{{- $_ := set $own "publicUrl" . }}
{{- end }}
{{- with (include "sluice.publicCa" . | fromJson).file }}{{ $_ := set $own "publicCaFile" . }}{{ end }}
{{- $kubernetes := .Values.config.kubernetes | default dict }}
{{- $config := merge $own (omit .Values.config "listen" "admin" | deepCopy) }}
{{- /* The gateway would warn of a default that the user never set. */}}
{{- if and $kubernetes.watch (lt (float64 (dig "cacheSeconds" 5 $config)) 3.0) }}{{ $_ := unset $config.kubernetes "watch" }}{{ end }}
{{- toYaml $config }}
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

{{/* The head of a Role. Takes root, name and namespace. */}}
{{- define "sluice.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .name }}
  namespace: {{ .namespace | quote }}
  labels: {{- include "sluice.labels" .root | nindent 4 }}
{{- end }}
