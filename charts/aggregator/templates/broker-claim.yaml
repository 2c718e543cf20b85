{{- if and .Values.broker.enabled (le (int .Values.broker.replicas) 1) }}
{{ include "coxveil.claim" (list . (printf "%s-broker" (include "coxveil.name" .)) .Values.broker.persistence) }}
{{- end }}
