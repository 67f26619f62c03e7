{{- /* A call through the API server holds a seat until it ends, unless its verb is long-running. */}}
{{- $flow := .Values.flowControl | default dict }}
{{- if and .Values.config.aggregation (dig "enabled" true $flow) (.Capabilities.APIVersions.Has "flowcontrol.apiserver.k8s.io/v1") }}
{{- $name := include "sluice.fullname" . }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ $flow.shares | default 30 }}
    # It takes no seats from other levels, since a slow call would not give them back.
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: { queues: 128, handSize: 6, queueLengthLimit: 50 }
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: { name: {{ $name }} }
  # After Kubernetes' own components, and before service-accounts (9000) and global-default (9900).
  matchingPrecedence: 8000
  distinguisherMethod: { type: ByUser }
  rules:
    - subjects: [{ kind: Group, group: { name: "system:authenticated" } }]
      resourceRules:
        - { apiGroups: [subresources.sluice.dev], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true }
{{- end }}
