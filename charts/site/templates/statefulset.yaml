{{- $data := .Values.data }}
{{- if eq (empty $data.existingClaim) (empty $data.existingSecret) }}
{{- fail "Say where the patient file is: set either data.existingClaim or data.existingSecret. For a database, name the Secret with its password." }}
{{- end }}
{{- if and $data.subPath $data.existingSecret }}
{{- fail "data.subPath is a folder of a claim, and cannot go with data.existingSecret." }}
{{- end }}

{{- $mounts := list (dict "name" "data" "mountPath" "/data" "subPath" $data.subPath "readOnly" true) }}
{{- $source := dict "persistentVolumeClaim" (dict "claimName" $data.existingClaim "readOnly" true) }}
{{- with $data.existingSecret }}
{{- $source = dict "secret" (dict "secretName" . "defaultMode" 0440) }}
{{- end }}
{{- $volumes := list (set $source "name" "data") }}
{{- $args := list }}

{{- with .Values.keyholder.existingSecret }}
{{- if eq . $.Values.existingSecret }}
{{- fail "A key holder is a party of its own. Give keyholder.existingSecret another Secret than the site's." }}
{{- end }}
{{- $args = list "--keyholder" "/etc/coxveil/keyholder" }}
{{- $mounts = append $mounts (dict "name" "keyholder" "mountPath" "/etc/coxveil/keyholder" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "keyholder" "secret" (dict "secretName" . "defaultMode" 0440)) }}
{{- end }}

{{- if include "coxveil.hasConsole" . }}
{{- $volumes = append $volumes (dict "name" "console" "secret" (dict "secretName" .Values.console.existingSecret "defaultMode" 0440)) }}
{{- end }}

{{- define "coxveil.awaitLedger" -}}
# An empty volume may mean a lost ledger, so this never makes one. It gives the operator a place to run the command.
- name: ledger
  {{- include "coxveil.partyContainer" . | nindent 2 }}
  {{- include "coxveil.errandResources" . | nindent 2 }}
  command:
    - sh
    - -c
    - |
      trap 'exit 1' TERM
      has_ledger() { ls /var/lib/coxveil/*.ledger.sqlite >/dev/null 2>&1; }
      # Ending this container would end the operator's command, which like this shell has no parent here.
      is_alone() { [ "$(grep -ls '^PPid:.0$' /proc/[0-9]*/status)" = /proc/1/status ]; }
      has_ledger && exit
      echo "This volume has no ledger. For a new data set, run 'coxveil ledger init' in this container."
      echo "If the ledger was lost, run 'coxveil ledger recover' instead."
      until has_ledger && is_alone; do sleep 1; done
      sleep 2
{{- end }}

{{ include "coxveil.statefulSet" (dict
  "context" .
  "args" $args
  "mounts" (toYaml $mounts)
  "volumes" (toYaml $volumes)
  "containers" (include "coxveil.consoleContainer" .)
  "initContainers" (include "coxveil.awaitLedger" .)
) }}
