{{/* What every pod has. With "coxveil.confined" on its containers, it meets the restricted Pod Security level. */}}
{{- define "coxveil.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  fsGroupChangePolicy: OnRootMismatch
  {{- range $setting, $id := .Values.podSecurityContext }}
  {{ $setting }}: {{ int $id }}
  {{- end }}
{{- with .Values.global.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "coxveil.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The resources of a container that runs one short command. */}}
{{- define "coxveil.errandResources" -}}
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 1Gi}
{{- end }}

{{/* A container that sees the party's home and state. */}}
{{- define "coxveil.partyContainer" -}}
{{ include "coxveil.image" (list . .Values.image) }}
{{ include "coxveil.confined" . }}
env:
  - {name: COXVEIL_LOG_LEVEL, value: {{ .Values.logLevel }}}
  {{- with .Values.brokerAddress }}
  - {name: COXVEIL_BROKER, value: {{ quote . }}}
  {{- end }}
  {{- with .Values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
volumeMounts:
  - {name: home, mountPath: /etc/coxveil/home, readOnly: true}
  - {name: state, mountPath: /var/lib/coxveil}
  - {name: tmp, mountPath: /tmp}
  {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- define "coxveil.partyVolumes" -}}
- name: home
  secret:
    secretName: {{ required "Set existingSecret to the Secret that holds this party's home." .Values.existingSecret | quote }}
    defaultMode: 0440
- name: state
  persistentVolumeClaim:
    claimName: {{ .Values.persistence.existingClaim | default (include "coxveil.name" .) | quote }}
- name: tmp
  emptyDir: {sizeLimit: 256Mi}
{{- with .Values.extraVolumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}
