{{- $previews := .Values.previews | default dict }}
{{- $ingress := $previews.ingress | default dict }}
{{- $route := $previews.httpRoute | default dict }}
{{- if $previews.url }}
{{- $name := include "sluice.fullname" . }}
{{- $host := regexReplaceAll "^[^/]*//|[:/].*$" (lower $previews.url) "" }}
{{- $port := ternary 443 80 .Values.tls.enabled }}
{{- if not $previews.existingSecret }}
{{- if $previews.keyNames }}
{{- fail "previews.keyNames needs previews.existingSecret" }}
{{- end }}
{{- $secret := include "sluice.previewSecret" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $secret).data | default (dict "preview.key" (randBytes 32 | b64enc)) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- if $ingress.enabled }}
{{- /* Sluice has its own limits and deadlines. To nginx a timeout of 0 is not endless, so these are 24 days. */}}
{{- /* A buffered upload would let strangers fill the controller's disk. The session's cookie can take 4 KiB alone. */}}
{{- $nginx := dict "proxy-body-size" "0" "proxy-request-buffering" "off" "proxy-read-timeout" "2073600" "proxy-send-timeout" "2073600" "proxy-buffer-size" "8k" }}
{{- if .Values.tls.enabled }}
{{- $_ := set $nginx "backend-protocol" "HTTPS" }}
{{- end }}
{{- $own := dict }}
{{- range $key, $value := $nginx }}
{{- $_ := set $own (print "nginx.ingress.kubernetes.io/" $key) $value }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "sluice.metadata" . }}
  annotations: {{ merge dict ($ingress.annotations | default dict) $own | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - { hosts: [{{ $host | quote }}], secretName: {{ . | quote }} }
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ $name }}, port: { number: {{ $port }} } }
{{- end }}
{{- if $route.enabled }}
{{- if not $route.parentRefs }}
{{- fail "previews.httpRoute needs parentRefs, which name your Gateway" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
{{ include "sluice.metadata" . }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  hostnames: [{{ $host | quote }}]
  rules:
    - backendRefs: [{ name: {{ $name }}, port: {{ $port }} }]
      # Sluice has its own deadlines, and a Gateway's default one would cut streams.
      timeouts: { request: 0s }
{{- end }}
{{- else if or $ingress.enabled $route.enabled }}
{{- fail "previews.ingress and previews.httpRoute need previews.url" }}
{{- end }}
