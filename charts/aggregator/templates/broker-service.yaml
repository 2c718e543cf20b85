{{- if .Values.broker.enabled }}
{{- $service := .Values.broker.service }}
{{- if and $service.loadBalancerSourceRanges (ne $service.type "LoadBalancer") }}
{{- fail "broker.service.loadBalancerSourceRanges would have no effect. Set broker.service.type to LoadBalancer." }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "coxveil.name" . }}-broker
  labels: {{- include "coxveil.labels" (list . "broker") | nindent 4 }}
  annotations: {{- toYaml $service.annotations | nindent 4 }}
spec:
  type: {{ $service.type }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "coxveil.selector" (list . "broker") | nindent 4 }}
  ports:
    - {name: amqps, port: {{ int $service.port }}, targetPort: amqps}
{{- end }}
