{{- /*
Not in crds/, which Helm 4 applies over a CRD that exists. A hook is no part of the release, so nothing that
Helm does later changes or deletes it. Without a cluster to ask, as in `helm template`, there are none.
*/ -}}
{{- if and (not .Values.skipCRDs) (include "sluice.instances" .) (include "sluice.online" .) }}
{{- range .Files.Get "files/crds.json" | fromJsonArray }}
{{- if not (lookup .apiVersion .kind "" .metadata.name) }}
---
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
