{{/*
The Ingress and the HTTPRoute that lead from a URL's host to the Service. Takes root, name, url, values (with `ingress`
and `httpRoute`), and for messages urlKey and prefix.
*/}}
{{- define "sluice.routes" -}}
{{- $ingress := .values.ingress | default dict }}
{{- $route := .values.httpRoute | default dict }}
{{- $service := include "sluice.fullname" .root }}
{{- $port := ternary 443 80 .root.Values.tls.enabled }}
{{- $host := regexReplaceAll "^[^/]*//|[:/].*$" (lower (.url | default "")) "" }}
{{- if and (or $ingress.enabled $route.enabled) (regexMatch "^[0-9.]*$|^[[]" $host) }}
{{- fail (printf "%singress and %shttpRoute need %s, with a DNS name" .prefix .prefix .urlKey) }}
{{- end }}
{{- $metadata := dict "name" .name "namespace" .root.Release.Namespace "labels" (include "sluice.labels" .root | fromYaml) }}
{{- if $ingress.enabled }}
{{- /* Sluice has its own limits and deadlines. To nginx a timeout of 0 is not endless, so these are 24 days. */}}
{{- /* A buffered upload would let strangers fill the controller's disk. A preview's cookie can take 4 KiB alone. */}}
{{- $nginx := dict "proxy-body-size" "0" "proxy-request-buffering" "off" "proxy-read-timeout" "2073600" "proxy-send-timeout" "2073600" "proxy-buffer-size" "8k" }}
{{- if .root.Values.tls.enabled }}
{{- $_ := set $nginx "backend-protocol" "HTTPS" }}
{{- end }}
{{- $own := dict }}
{{- range $key, $value := $nginx }}
{{- $_ := set $own (print "nginx.ingress.kubernetes.io/" $key) $value }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- toYaml $metadata | nindent 2 }}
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
              service: { name: {{ $service }}, port: { number: {{ $port }} } }
{{- end }}
{{- if $route.enabled }}
{{- if not $route.parentRefs }}
{{- fail (printf "%shttpRoute needs parentRefs, which name your Gateway" .prefix) }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  hostnames: [{{ $host | quote }}]
  rules:
    - backendRefs: [{ name: {{ $service }}, port: {{ $port }} }]
      # Sluice has its own deadlines, and a Gateway's default one would cut streams.
      timeouts: { request: 0s }
{{- end }}
{{- end }}
