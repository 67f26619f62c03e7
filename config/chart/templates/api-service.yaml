{{- /* One file, because the Secret and the APIService must come from the same run of genCA. */ -}}
{{- $name := include "sluice.fullname" . }}
{{- $caBundle := .Values.tls.caBundle | b64enc }}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "sluice.tlsSecret" .)).data }}
{{- if not $data }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $ca := genCA "sluice-ca" 3650 }}
{{- $pair := genSignedCert $name nil (list $host (printf "%s.cluster.local" $host)) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $caBundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sluice.tlsSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- if .Values.config.aggregation }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.subresources.sluice.dev
  labels: {{- include "sluice.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.apiServiceAnnotations }}
spec:
  group: subresources.sluice.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 10
  service: { name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, port: 443 }
  {{- with $caBundle }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}
{{- /* One policy serves both routes, since it is for the Service. */}}
{{- $routeKey := "" }}
{{- range $key, $route := dict "httpRoute" .Values.httpRoute "previews.httpRoute" (.Values.previews).httpRoute }}
{{- if and ($route).enabled (dig "backendTLSPolicy" true $route) }}{{ $routeKey = $key }}{{ end }}
{{- end }}
{{- if and $routeKey .Values.tls.enabled }}
{{- if not $caBundle }}
{{- fail (printf "%s needs tls.caBundle with tls.existingSecret. Or set %s.backendTLSPolicy to false, and write your own" $routeKey $routeKey) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
data:
  ca.crt: {{ b64dec $caBundle | quote }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
{{ include "sluice.metadata" . }}
spec:
  targetRefs: [{ group: "", kind: Service, name: {{ $name }} }]
  validation:
    hostname: {{ $name }}.{{ .Release.Namespace }}.svc
    caCertificateRefs: [{ group: "", kind: ConfigMap, name: {{ $name }}-ca }]
{{- end }}
