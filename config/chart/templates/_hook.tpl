{{/*
A copy of the gateway's Pod that runs one task, with the same account and files. Takes root, task, hook (annotations),
container (fields to set), seconds and, optionally, pod (a template to copy in place of this release's) and without (volumes).
*/}}
{{- define "sluice.hookPod" -}}
{{- $name := printf "%s-%s" (include "sluice.fullname" .root) .task }}
{{- $pod := .pod }}
{{- if not $pod }}
{{- range include (print .root.Template.BasePath "/gateway.yaml") .root | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if eq $object.kind "Deployment" }}{{ $pod = $object.spec.template }}{{ end }}
{{- end }}
{{- end }}
{{- $container := omit (first $pod.spec.containers) "name" "args" "ports" "readinessProbe" "livenessProbe" }}
{{- $container = merge (dict "name" .task) .container $container }}
{{- $spec := omit $pod.spec "containers" "restartPolicy" "topologySpreadConstraints" }}
{{- range $key, $holder := dict "volumeMounts" $container "volumes" $spec }}
{{- $kept := list }}
{{- range get $holder $key }}{{ if not (has .name ($.without | default list)) }}{{ $kept = append $kept . }}{{ end }}{{ end }}
{{- $_ := set $holder $key $kept }}
{{- end }}
{{- /* The gateway's replicas may fill every node that their anti-affinity allows. */}}
{{- $_ := set $spec "affinity" (omit ($spec.affinity | default dict) "podAntiAffinity") }}
{{- /* Another instance keeps it out of the Service and the PodDisruptionBudget. Its other labels are the gateway's. */}}
{{- $labels := set $pod.metadata.labels "app.kubernetes.io/instance" $name -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- merge (deepCopy .hook) (omit $pod.metadata.annotations "checksum/config") | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  activeDeadlineSeconds: {{ .seconds }}
  containers: {{- list $container | toYaml | nindent 4 }}
  {{- toYaml $spec | nindent 2 }}
{{- end }}
