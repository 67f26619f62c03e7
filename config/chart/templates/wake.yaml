{{- /*
Wakes what the running release has suspended, before Helm takes away the config and the rights that can. A hook runs
before anything is changed, so its Pod mounts the old ConfigMap. Without a cluster to ask, there are no such hooks.
*/}}
{{- if include "sluice.online" . }}
{{- $name := include "sluice.fullname" . }}
{{- $suspends := include "sluice.suspends" . }}
{{- $wake := "exec sluice wake --all --config /etc/sluice/config/gateway.yaml" }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) }}

{{- /* Helm runs the hooks of the release that it rolls back to, which cannot know today what it will replace. */}}
{{- $tasks := dict "rollback" (dict "script" (printf "grep -qx %q /etc/sluice/config/suspends || %s" ($suspends | default "nothing") $wake)) }}
{{- if $suspends }}{{ $_ := set $tasks "delete" (dict "script" $wake) }}{{ end }}

{{- $old := (lookup "v1" "ConfigMap" .Release.Namespace $name).data | default dict }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- /* A release before 0.2.0 has no digest, but its role shows that it could suspend. */}}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print $name "-idle") }}
{{- $before := dig "suspends" (ternary "unknown" "nothing" (or (not (empty $role)) (contains "suspend:" (get $old "gateway.yaml")))) $old }}
{{- if and $running (ne $before "nothing") (ne $before $suspends) }}
{{- $_ := set $tasks "upgrade" (dict "script" $wake "pod" $running.spec.template) }}
{{- end }}

{{- range $event, $task := $tasks }}
{{- $hook := dict "helm.sh/hook" (print "pre-" $event) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $container := dict "image" $image "imagePullPolicy" $.Values.image.pullPolicy "command" (list "sh" "-c" $task.script) }}
{{- $pod := dict "root" $ "task" (print "pre-" $event) "hook" $hook "container" $container "pod" $task.pod }}
---
{{ include "sluice.hookPod" (merge $pod (dict "seconds" 1800 "without" (list "tls" "token-keys" "previews" "block"))) }}
{{- end }}
{{- end }}
