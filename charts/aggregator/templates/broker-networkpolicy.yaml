{{- if and .Values.broker.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "coxveil.name" . }}-broker
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coxveil.selector" (list . "broker") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Open to any address, since only a party's certificate gets further.
    - ports: [{port: 5671}]
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: 15692}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
