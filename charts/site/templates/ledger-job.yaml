{{- /* Never part of an upgrade, and never part of the site's pod, which may one day start on an empty volume. */}}
{{- if and .Values.ledger.create .Release.IsInstall }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "coxveil.name" . }}-ledger
  labels: {{- include "coxveil.labels" (list . "ledger") | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "coxveil.labels" (list . "ledger") | nindent 8 }}
    spec:
      {{- include "coxveil.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      affinity:
        # The volume attaches to one node, where the site's pod is waiting.
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "coxveil.selector" (list . "site") | nindent 18 }}
      containers:
        - name: ledger
          {{- include "coxveil.partyContainer" . | nindent 10 }}
          {{- include "coxveil.errandResources" . | nindent 10 }}
          command: [sh, -c, "ls /var/lib/coxveil/*.ledger.sqlite 2>/dev/null || coxveil ledger init"]
      volumes: {{- include "coxveil.partyVolumes" . | nindent 8 }}
{{- end }}
