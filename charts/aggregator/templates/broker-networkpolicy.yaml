{{- if and .Values.broker.enabled .Values.networkPolicy.enabled }}
{{- $clustered := gt (int .Values.broker.replicas) 1 }}
{{- /* On any port, since the other nodes call back a rabbitmqctl that runs on one. */}}
{{- $peers := include "coxveil.selector" (list . "broker") | fromYaml | dict "matchLabels" | dict "podSelector" | list | toJson }}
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
    {{- if $clustered }}
    - from: {{ $peers }}
    {{- end }}
  egress:
    {{- include "coxveil.dnsEgress" . | nindent 4 }}
    {{- if $clustered }}
    - to: {{ $peers }}
    {{- end }}
{{- end }}
