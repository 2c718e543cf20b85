{{- define "coxveil.networkPolicy" -}}
{{- if .Values.networkPolicy.enabled }}
{{- $component := list . (include "coxveil.role" .) }}
{{- if and .Values.serviceMonitor.enabled (not .Values.networkPolicy.metricsFrom) }}
{{- fail "The NetworkPolicy would keep Prometheus out. Name it in networkPolicy.metricsFrom." }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "coxveil.name" . }}
  labels: {{- include "coxveil.labels" $component | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coxveil.selector" $component | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9464}]
      from:
        - podSelector:
            matchLabels: {{- include "coxveil.selector" (list . "test") | nindent 14 }}
        {{- with .Values.networkPolicy.metricsFrom }}{{ toYaml . | nindent 8 }}{{ end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports:
        {{- range .Values.networkPolicy.brokerPorts }}
        - port: {{ int . }}
        {{- end }}
      {{- with .Values.networkPolicy.brokerTo }}
      to: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
