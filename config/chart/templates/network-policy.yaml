{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- if and ((.Values.monitoring).serviceMonitor).enabled (not $policy.scrapers) }}
{{- fail "the NetworkPolicy would keep Prometheus out. Name its Pods in networkPolicy.scrapers" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "sluice.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "sluice.selector" . | nindent 6 }}
  # Not Egress: the gateway dials API servers, DNS, and any port of any workload.
  policyTypes: [Ingress]
  # Probes need no rule, since a Pod's own node is always let in.
  ingress:
    # From anywhere, since no selector matches an API server or a load balancer.
    - ports: [{ protocol: TCP, port: {{ include "sluice.listenPort" . }} }]
    {{- /* A rule with an empty `from` would let everyone in. */}}
    {{- with $policy.scrapers }}
    - ports: [{ protocol: TCP, port: 9090 }]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
