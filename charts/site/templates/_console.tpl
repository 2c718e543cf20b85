{{/* `helm upgrade --reuse-values` may leave out the whole of `console`, or the defaults in it. */}}
{{- define "coxveil.hasConsole" -}}
{{- if (.Values.console | default dict).enabled }}yes{{ end }}
{{- end }}

{{- define "coxveil.consoleContainer" -}}
{{- if include "coxveil.hasConsole" . }}
{{- $console := .Values.console }}
{{- range list "url" "issuer" "clientId" "existingSecret" }}
{{- if not (get $console .) }}{{ fail (printf "The console needs console.%s." .) }}{{ end }}
{{- end }}
{{- if not (or $console.approverGroups $console.viewerGroups) }}
{{- fail "Nobody could use the console. Name a group in console.approverGroups or console.viewerGroups." }}
{{- end -}}
- name: console
  args:
    - console
    - --listen=0.0.0.0:8470
    - --client-secret-file=/etc/coxveil/console/client-secret
    {{- range $flag, $key := dict "url" "url" "issuer" "issuer" "client-id" "clientId" "groups-claim" "groupsClaim" "scope" "scope" "session-minutes" "sessionMinutes" }}
    {{- with get $console $key }}
    - {{ printf "--%s=%v" $flag . | quote }}
    {{- end }}
    {{- end }}
    {{- range $console.approverGroups }}
    - {{ printf "--approver-group=%s" . | quote }}
    {{- end }}
    {{- range $console.viewerGroups }}
    - {{ printf "--viewer-group=%s" . | quote }}
    {{- end }}
  {{- include "coxveil.partyContainer" . | nindent 2 }}
    - {name: console, mountPath: /etc/coxveil/console, readOnly: true}
  ports:
    - {name: console, containerPort: 8470}
  {{- include "coxveil.errandResources" . | nindent 2 }}
{{- end }}
{{- end }}
