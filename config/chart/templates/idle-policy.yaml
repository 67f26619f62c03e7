{{- /* RBAC cannot narrow a patch to some fields, or to objects with some labels. These policies do. */}}
{{- if ne (toString (.Values.idle | default dict).admissionPolicy) "false" }}
{{- range include "sluice.idleResources" . | fromJsonArray }}
{{- if semverCompare "<1.30.0-0" $.Capabilities.KubeVersion.Version }}
{{- fail (printf "idle.admissionPolicy needs Kubernetes 1.30 or later, not %s. With idle.admissionPolicy=false, the gateway may change any field of %s" $.Capabilities.KubeVersion.Version .resource) }}
{{- end }}
{{- $name := printf "%s-idle-%s" (include "sluice.fullname" $) .resource }}

{{- $paths := .paths }}
{{- range list "last-activity" "suspended" "woken" }}
{{- $paths = append $paths (list "metadata" "annotations" (print "sluice.dev/" .)) }}
{{- end }}

{{- /* Each map on the way to a path, parents first, with the keys that may differ in it. The API server itself changes some. */}}
{{- $root := dict "id" 0 "path" list "keys" list "leaves" list }}
{{- $metadata := dict "id" 1 "parent" 0 "path" (list "metadata") "keys" (list "generation" "managedFields" "resourceVersion") "leaves" list }}
{{- $maps := list $root $metadata }}
{{- $byPath := dict (toJson $metadata.path) $metadata }}
{{- range $path := $paths }}
{{- $map := $root }}
{{- range $key := initial $path }}
{{- $_ := set $map "keys" (append $map.keys $key | uniq) }}
{{- $below := append $map.path $key }}
{{- if not (hasKey $byPath (toJson $below)) }}
{{- $maps = append $maps (dict "id" (len $maps) "parent" $map.id "path" $below "keys" list "leaves" list) }}
{{- $_ := set $byPath (toJson $below) (last $maps) }}
{{- end }}
{{- $map = get $byPath (toJson $below) }}
{{- end }}
{{- $_ := set $map "keys" (append $map.keys (last $path) | uniq) }}
{{- $_ := set $map "leaves" (append $map.leaves (last $path) | uniq) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [UPDATE] }
  matchConditions:
    - name: is-the-gateway
      expression: request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ include "sluice.fullname" $ }}"
  variables:
    - { name: new0, expression: dyn(object) }
    - { name: old0, expression: dyn(oldObject) }
    {{- /* An absent map counts as empty, since a patch that restores a field with null leaves its map behind. */}}
    {{- range $map := rest $maps }}
    {{- range list "new" "old" }}
    {{- $parent := printf "variables.%s%d" . $map.parent }}
    {{- $key := last $map.path | toJson }}
    - name: {{ . }}{{ $map.id }}
      expression: >-
        type({{ $parent }}) == map && {{ $key }} in {{ $parent }} ? {{ $parent }}[{{ $key }}] : dyn({})
    {{- end }}
    {{- end }}
    {{- /* For each of these paths, whether the patch leaves it as it is. */}}
    {{- $keeps := dict }}
    {{- range $paths }}
    {{- $id := (get $byPath (initial . | toJson) | default $root).id }}
    {{- $key := last . | toJson }}
    {{- $test := printf "(%[2]s in variables.old%[1]d ? %[2]s in variables.new%[1]d && variables.new%[1]d[%[2]s] == variables.old%[1]d[%[2]s] : !(%[2]s in variables.new%[1]d))" $id $key }}
    {{- $isMarker := has (last .) (list "sluice.dev/last-activity" "sluice.dev/woken") }}
    {{- $group := ternary "keepsMarker" "keepsSuspension" $isMarker }}
    {{- $_ := set $keeps $group (append (get $keeps $group | default list) $test) }}
    {{- end }}
    {{- range $group, $tests := $keeps }}
    - { name: {{ $group }}, expression: {{ join " && " $tests | toJson }} }
    {{- end }}
    {{- $annotations := (get $byPath (list "metadata" "annotations" | toJson)).id }}
    - name: wakes
      expression: >-
        "sluice.dev/suspended" in variables.old{{ $annotations }} && !("sluice.dev/suspended" in variables.new{{ $annotations }})
  validations:
    {{- /* Not an objectSelector, which would exempt the other objects. A wake's second patch changes only managedFields. */}}
    {{- range list (list .selector "change" " && variables.keepsMarker") (list .idleSelector "suspend" "") }}
    {{- $verb := index . 1 }}
    {{- $also := index . 2 }}
    {{- range $key, $value := first . }}
    - expression: >-
        has(oldObject.metadata.labels) && {{ toJson $key }} in oldObject.metadata.labels &&
        oldObject.metadata.labels[{{ toJson $key }}] == {{ toJson $value }} ||
        variables.wakes || variables.keepsSuspension{{ $also }}
      message: {{ printf "Sluice may %s only objects with the label %s=%s" $verb $key $value | toJson }}
      reason: Forbidden
    {{- end }}
    {{- end }}
    {{- range $maps }}
    {{- $new := printf "variables.new%d" .id }}
    {{- $old := printf "variables.old%d" .id }}
    {{- $where := join "." .path | default "the object" }}
    - expression: >-
        type({{ $new }}) == map && type({{ $old }}) == map
        ? {{ $new }}.all(k, k in {{ toJson .keys }} || k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k]) &&
        {{ $old }}.all(k, k in {{ toJson .keys }} || k in {{ $new }})
        : {{ $new }} == {{ $old }}
      message: {{ printf "in %s, Sluice may change only %s" $where (join ", " .keys) | toJson }}
      reason: Forbidden
    {{- if .leaves }}
    - expression: >-
        type({{ $new }}) != map || {{ toJson .leaves }}.all(k, !(k in {{ $new }}) ||
        type({{ $new }}[k]) != map && type({{ $new }}[k]) != list || k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k])
      message: {{ printf "in %s, Sluice may write no map or list" $where | toJson }}
      reason: Forbidden
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
