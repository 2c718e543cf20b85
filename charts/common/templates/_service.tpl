{{/* Serves only metrics and health: all other traffic goes out to the broker. */}}
{{- define "coxveil.service" -}}
{{- $component := list . (include "coxveil.role" .) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "coxveil.name" . }}
  labels: {{- include "coxveil.labels" $component | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "coxveil.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
{{- end }}
