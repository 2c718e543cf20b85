{{- if and .Values.broker.enabled (gt (int .Values.broker.replicas) 1) }}
{{- /* Nodes must find each other by name before any of them is ready. */}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "coxveil.name" . }}-brokers
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "coxveil.selector" (list . "broker") | nindent 4 }}
  ports:
    - {name: epmd, port: 4369}
    - {name: cluster, port: 25672}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "coxveil.name" . }}-brokers
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "coxveil.selector" (list . "broker") | nindent 6 }}
{{- end }}
