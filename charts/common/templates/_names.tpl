{{/* A chart's role is an annotation, because an alias changes its name. */}}
{{- define "coxveil.role" -}}
{{ index .Chart.Annotations "coxveil/role" }}
{{- end }}

{{/* Short enough for the suffixes that this chart and a StatefulSet add. */}}
{{- define "coxveil.name" -}}
{{- $name := .Values.fullnameOverride | default .Release.Name }}
{{- if gt (len $name) 40 }}
{{- fail "The release's name is longer than 40 characters. Shorten it, or set fullnameOverride." }}
{{- end }}
{{- $name }}
{{- end }}

{{/* These take a list: the chart's context, and the component. */}}
{{- define "coxveil.selector" -}}
app.kubernetes.io/name: coxveil-{{ index . 1 }}
app.kubernetes.io/instance: {{ include "coxveil.name" (first .) | quote }}
{{- end }}

{{- define "coxveil.labels" -}}
{{ include "coxveil.selector" . }}
{{- with first . }}
app.kubernetes.io/part-of: coxveil
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
{{- end }}

{{/* Takes a list: the chart's context, and an image's values. */}}
{{- define "coxveil.image" -}}
{{- $ := first . }}
{{- $image := index . 1 }}
{{- $registry := $image.registry | default $.Values.global.imageRegistry }}
{{- $name := list $registry $image.repository | compact | join "/" }}
{{- $version := $image.digest | empty | ternary (printf ":%s" ($image.tag | default $.Chart.AppVersion)) (printf "@%s" $image.digest) -}}
image: {{ print $name $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}
