{{/* Not empty if `config` has the gateway use another credential than its account, which the chart can grant nothing. */}}
{{- define "sluice.ownKubeconfig" -}}
{{- $kubernetes := .Values.config.kubernetes | default dict }}
{{- if or $kubernetes.kubeconfig $kubernetes.runtimeKubeconfig $kubernetes.kcp }}true{{ end -}}
{{- end }}

{{/* Empty unless the chart mounts the tokens' keys. `--reuse-values` from an older chart gives no such section. */}}
{{- define "sluice.tokenSecret" -}}
{{- $tokens := .Values.tokens | default dict }}
{{- $isAskedFor := or $tokens.existingSecret .Values.publicUrl .Values.config.publicUrl }}
{{- $enabled := or $isAskedFor (not (or (include "sluice.ownKubeconfig" .) .Values.config.files)) }}
{{- if kindIs "bool" $tokens.enabled }}{{ $enabled = $tokens.enabled }}{{ end }}
{{- if (.Values.config.tokens).keyFiles }}
{{- if or $tokens.existingSecret (not (or $enabled (kindIs "invalid" $tokens.enabled))) }}
{{- fail "set tokens or config.tokens.keyFiles, not both" }}
{{- end }}
{{- else if $enabled }}{{ $tokens.existingSecret | default (printf "%s-tokens" (include "sluice.fullname" .)) }}
{{- else if or .Values.publicUrl .Values.config.publicUrl }}{{ fail "publicUrl needs tokens.enabled" }}
{{- end -}}
{{- end }}

{{/* Not empty with tokens or previews, whose callers come with no Kubernetes credential. */}}
{{- define "sluice.sealsIdentities" -}}
{{- if or (include "sluice.tokenSecret" .) (.Values.config.tokens).keyFiles (include "sluice.previewSecret" .) .Values.config.previews }}true{{ end -}}
{{- end }}

{{/* Where the gateway keeps what is revoked. Empty if it keeps nothing in a cluster. */}}
{{- define "sluice.revocationNamespace" -}}
{{- if and (include "sluice.sealsIdentities" .) (not .Values.config.files) }}
{{- (.Values.config.tokens).namespace | default .Release.Namespace }}
{{- end -}}
{{- end }}

{{/* The Secret with the chart's own key, kept across upgrades. Takes root, owner ("token" or "preview"), name and values. */}}
{{- define "sluice.keySecret" -}}
{{- if not .values.existingSecret }}
{{- if .values.keyNames }}
{{- fail (printf "%ss.keyNames needs %ss.existingSecret" .owner .owner) }}
{{- end }}
{{- $data := (lookup "v1" "Secret" .root.Release.Namespace .name).data | default (dict (print .owner ".key") (randBytes 32 | b64enc)) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "sluice.labels" .root | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}

{{/* Where those keys, or an existing Secret's, are mounted, as a JSON list. Takes owner, folder and values. */}}
{{- define "sluice.keyFiles" -}}
{{- $files := list }}
{{- range (.values).keyNames | default (list (print .owner ".key")) }}
{{- $files = append $files (printf "/etc/sluice/%s/%s" $.folder .) }}
{{- end }}
{{- toJson $files -}}
{{- end }}

{{/* What callers must trust at publicUrl, as JSON: a `file`, with its `pem` if the ConfigMap holds it. Empty for a public CA. */}}
{{- define "sluice.publicCa" -}}
{{- $ca := dict }}
{{- if and .Values.publicUrl (not .Values.config.publicCaFile) }}
{{- $isTerminated := or (.Values.publicTls).terminated (.Values.ingress).enabled (.Values.httpRoute).enabled (not .Values.tls.enabled) }}
{{- $pem := (.Values.publicTls).caBundle | default (and (not $isTerminated) .Values.tls.existingSecret .Values.tls.caBundle) }}
{{- if $pem }}{{ $ca = dict "file" "/etc/sluice/config/public-ca.crt" "pem" $pem }}
{{- else if $isTerminated }}
{{- else if not .Values.tls.existingSecret }}{{ $ca = dict "file" "/etc/sluice/tls/ca.crt" }}
{{- /* No public CA signs a Service's name, which aggregation needs. */}}
{{- else if .Values.config.aggregation }}
{{- fail "publicUrl needs the CA of tls.existingSecret. Set tls.caBundle, or config.publicCaFile=/etc/sluice/tls/ca.crt if that Secret has the key ca.crt" }}
{{- end }}
{{- end }}
{{- toJson $ca -}}
{{- end }}
