{{- if .Values.broker.ingress.enabled }}
{{- if .Values.broker.tlsRoute.enabled }}
{{- fail "Expose the broker one way: enable broker.ingress or broker.tlsRoute, not both." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "coxveil.name" . }}-broker
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
  annotations: {{- toYaml .Values.broker.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.broker.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ required "Set broker.host to the name in the parties' invitations." .Values.broker.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "coxveil.name" . }}-broker, port: {name: amqps}}
{{- end }}
