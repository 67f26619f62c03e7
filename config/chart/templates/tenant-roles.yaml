{{- /* Roles to bind tenants to. */ -}}
{{- $name := include "sluice.fullname" . }}
{{- range $role := list "caller" "viewer" "user" }}
---
{{ include "sluice.clusterRole" (dict "root" $ "name" (printf "%s-%s" $name $role)) }}
rules:
  # Lets a request through the API server. By itself it grants nothing: Sluice checks the rights on the object.
  - { apiGroups: [subresources.sluice.dev], resources: ["*"], verbs: ["*"] }
  {{- range $kind := ternary list (include "sluice.kinds" $ | fromJsonArray) (eq $role "caller") }}
  - { apiGroups: [{{ $kind.group | quote }}], resources: [{{ $kind.resource | quote }}], verbs: [get, list, watch] }
  {{- $verbs := dict "get" (without (($kind.pods | default dict).verbs | default list) "exec" "portforward") }}
  {{- if eq $role "user" }}
  {{- $given := $.Values.rbac.writableVerbs }}
  {{- $_ := set $verbs "create" (ternary $given (include "sluice.writableVerbs" $kind | fromJsonArray) (kindIs "slice" $given)) }}
  {{- /* Files hold secrets, so only this role may read them. */}}
  {{- if has "files" $verbs.create }}{{ $_ := set $verbs "get" (append $verbs.get "files") }}{{ end }}
  {{- end }}
  {{- range $right, $subresources := $verbs }}
  {{- if $subresources }}
  - apiGroups: [{{ $kind.group | quote }}]
    verbs: [{{ $right }}]
    resources:
      {{- range $subresources }}
      - {{ printf "%s/%v" $kind.resource . | quote }}
      {{- end }}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
{{- with .Values.rbac.callerGroups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-caller
  labels: {{- include "sluice.labels" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-caller }
subjects:
  {{- range . }}
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ . | quote }} }
  {{- end }}
{{- end }}
