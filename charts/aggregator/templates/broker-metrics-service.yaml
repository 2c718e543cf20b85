{{- /* Apart from the broker's own Service, so that exposing that one does not expose the metrics. */}}
{{- if .Values.broker.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "coxveil.name" . }}-broker-metrics
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "coxveil.selector" (list . "broker") | nindent 4 }}
  ports:
    - {name: metrics, port: 15692, targetPort: metrics}
{{- end }}
