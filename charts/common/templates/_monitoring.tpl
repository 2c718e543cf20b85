{{- define "coxveil.serviceMonitor" -}}
{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "coxveil.monitoringMetadata" (list . .Values.serviceMonitor) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/part-of: coxveil
      app.kubernetes.io/instance: {{ include "coxveil.name" . | quote }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- end }}

{{- define "coxveil.prometheusRule" -}}
{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "coxveil.monitoringMetadata" (list . .Values.prometheusRule) | nindent 2 }}
spec: {{- (index .Subcharts "coxveil-common").Files.Get "monitoring/rules.yaml" | nindent 2 }}
{{- end }}
{{- end }}

{{- define "coxveil.dashboards" -}}
{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "coxveil.monitoringMetadata" (list . .Values.dashboards) | nindent 2 }}
data:
  {{- range $path, $json := (index .Subcharts "coxveil-common").Files.Glob "monitoring/dashboards/*.json" }}
  coxveil-{{ base $path }}: {{ toString $json | toJson }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a list: the context, and the values whose `labels` the monitoring system selects by. */}}
{{- define "coxveil.monitoringMetadata" -}}
{{- $own := include "coxveil.labels" (list (first .) (include "coxveil.role" (first .))) | fromYaml -}}
name: {{ include "coxveil.name" (first .) }}-monitoring
labels: {{- mergeOverwrite $own (index . 1).labels | toYaml | nindent 2 }}
{{- end }}
