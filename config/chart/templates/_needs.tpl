{{/*
Empty if the gateway serves no Instances: every kind has `pods`, no value asks for Instances, and the cluster lacks their API.
*/}}
{{- define "sluice.instances" -}}
{{- $kinds := .Values.config.kinds | default list }}
{{- $serves := or (not $kinds) (.Capabilities.APIVersions.Has "infrastructure.faros.sh/v1alpha1") }}
{{- range $kinds }}{{ $serves = or $serves (not .pods) }}{{ end }}
{{- range list .Values.idle .Values.pods }}{{ $serves = or $serves ((. | default dict).instances | default dict).enabled }}{{ end }}
{{- if $serves }}true{{ end -}}
{{- end }}

{{/* The `pods` that Templates may have, as JSON. `--reuse-values` from an older chart gives no such section. */}}
{{- define "sluice.instancePods" -}}
{{- $instances := (.Values.pods | default dict).instances | default dict }}
{{- $verbs := $instances.verbs | default (list "log" "exec" "portforward" "proxy") }}
{{- ternary (dict "verbs" $verbs) dict (not (empty $instances.enabled)) | toJson -}}
{{- end }}

{{/* What the gateway serves, as a JSON list: `config.kinds`, and Instances with `isInstances`. */}}
{{- define "sluice.kinds" -}}
{{- $kinds := .Values.config.kinds | default list }}
{{- if include "sluice.instances" . }}
{{- $pods := include "sluice.instancePods" . | fromJson }}
{{- $kinds = prepend $kinds (dict "group" "infrastructure.faros.sh" "resource" "instances" "isInstances" true "pods" $pods) }}
{{- end }}
{{- toJson $kinds -}}
{{- end }}

{{/* The rules that `pods` needs in a runtime namespace. */}}
{{- define "sluice.podsRules" -}}
{{- $follow := ternary "list, watch" "list" (not (empty (.Values.config.kubernetes | default dict).watch)) }}
{{- /* What stands between each built-in workload and its Pods. Any of them may stand below another kind. */}}
{{- $below := dict "apps/deployments" (list "apps/replicasets") "batch/cronjobs" (list "batch/jobs") }}
{{- range list "apps/replicasets" "apps/statefulsets" "apps/daemonsets" "batch/jobs" }}{{ $_ := set $below . list }}{{ end }}
{{- $owners := list }}
{{- $verbs := list }}
{{- range include "sluice.kinds" . | fromJsonArray }}
{{- if .pods }}
{{- $verbs = concat $verbs .pods.verbs }}
{{- if and (has "exec" .pods.verbs) (has "portforward" .pods.verbs) }}{{ $verbs = append $verbs "loopback" }}{{ end }}
{{- if not .pods.labels }}{{ $owners = concat $owners (dig (printf "%s/%s" .group .resource) (keys $below) $below) }}{{ end }}
{{- end }}
{{- end }}
{{- if $verbs }}
- { apiGroups: [""], resources: [pods], verbs: [get, {{ $follow }}] }
- { apiGroups: [""], resources: [events], verbs: [list] }
{{- end }}
{{- range $owners | uniq | sortAlpha }}
- { apiGroups: [{{ dir . }}], resources: [{{ base . }}], verbs: [{{ $follow }}] }
{{- end }}
{{- if has "log" $verbs }}
- { apiGroups: [""], resources: [pods/log], verbs: [get] }
{{- end }}
{{- if has "exec" $verbs }}
- { apiGroups: [""], resources: [pods/exec], verbs: [get, create] }
{{- end }}
{{- if has "loopback" $verbs }}
- { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
{{- end }}
{{- end }}

{{/* The rules that Templates' and kinds' `dataPlane` needs in a runtime namespace. */}}
{{- define "sluice.serviceRules" -}}
{{- $watches := (.Values.config.kubernetes | default dict).watch }}
{{- $services := include "sluice.instances" . }}
{{- $secrets := $services }}
{{- range .Values.config.kinds }}
{{- with .dataPlane }}{{ $services = true }}{{ $secrets = or $secrets .tokenSecretName .tokenSecretPath }}{{ end }}
{{- end }}
{{- if $secrets }}
- { apiGroups: [""], resources: [secrets], verbs: [get] }
{{- end }}
{{- if $services }}
- { apiGroups: [""], resources: [services], verbs: [get{{ if $watches }}, list, watch{{ end }}] }
{{- if eq (dig "kubernetes" "transport" "direct" .Values.config) "apiserver" }}
{{- $wakes := false }}
{{- range include "sluice.idleResources" . | fromJsonArray }}{{ $wakes = or $wakes .suspends }}{{ end }}
{{- if $wakes }}
# A call that wakes a workload waits for a ready endpoint.
- { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list] }
{{- end }}
- { apiGroups: [""], resources: [services/proxy], verbs: [get, create, update, patch, delete] }
{{- else }}
- { apiGroups: [""], resources: [pods], verbs: [get{{ if $watches }}, list, watch{{ end }}] }
- { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list{{ if $watches }}, watch{{ end }}] }
{{- end }}
{{- end }}
{{- end }}

{{/* The verbs of one of those kinds that need `create`, as a JSON list. */}}
{{- define "sluice.writableVerbs" -}}
{{- $verbs := without ((.pods | default dict).verbs | default list) "log" }}
{{- /* The chart cannot see Templates. These are the verbs of Faros' own. */}}
{{- if .isInstances }}{{ $verbs = list "exec" "portforward" "proxy" "sync" "restart" "env" "workspace" "files" }}{{ end }}
{{- if .tcpVerbs }}{{ $verbs = append $verbs "portforward" }}{{ end }}
{{- $dataPlane := .dataPlane | default dict }}
{{- range append (values ($dataPlane.components | default dict)) $dataPlane }}
{{- if hasKey . "exec" }}{{ $verbs = append $verbs "exec" }}{{ end }}
{{- range $verb, $endpoint := .endpoints }}
{{- $methods := $endpoint.methods | default list | join " " | upper | splitList " " }}
{{- if or (eq $verb "files") $endpoint.upgrade (without $methods "" "GET" "HEAD" "OPTIONS") }}{{ $verbs = append $verbs $verb }}{{ end }}
{{- end }}
{{- end }}
{{- $verbs | uniq | sortAlpha | toJson -}}
{{- end }}
