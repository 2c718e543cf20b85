{{- if .Values.broker.enabled }}
{{ include "coxveil.claim" (list . (printf "%s-broker" (include "coxveil.name" .)) .Values.broker.persistence) }}
{{- end }}
