{{- if .Values.broker.tlsRoute.enabled }}
{{- if not .Values.broker.tlsRoute.parentRefs }}
{{- fail "Name a Gateway's Passthrough listener in broker.tlsRoute.parentRefs." }}
{{- end }}
apiVersion: {{ .Values.broker.tlsRoute.apiVersion }}
kind: TLSRoute
metadata:
  name: {{ include "coxveil.name" . }}-broker
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
spec:
  parentRefs: {{- toYaml .Values.broker.tlsRoute.parentRefs | nindent 4 }}
  hostnames: [{{ required "Set broker.host to the name in the parties' invitations." .Values.broker.host | quote }}]
  rules:
    - backendRefs:
        - {name: {{ include "coxveil.name" . }}-broker, port: {{ int .Values.broker.service.port }}}
{{- end }}
