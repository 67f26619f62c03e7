{{- $previews := .Values.previews | default dict }}
{{- with include "sluice.previewSecret" . }}
{{ include "sluice.keySecret" (dict "root" $ "owner" "preview" "name" . "values" $previews) }}
{{- end }}
{{ include "sluice.routes" (dict "root" . "name" (include "sluice.fullname" .) "url" $previews.url "values" $previews "urlKey" "previews.url" "prefix" "previews.") }}
