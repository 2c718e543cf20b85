apiVersion: batch/v1
kind: Job
metadata:
  {{- include "coxveil.enrolMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "coxveil.pod" . | nindent 6 }}
      serviceAccountName: demo-enrol
      restartPolicy: Never
      containers:
        - name: enrol
          {{- include "coxveil.image" (list . .Values.image) | nindent 10 }}
          {{- include "coxveil.confined" . | nindent 10 }}
          {{- include "coxveil.errandResources" . | nindent 10 }}
          env:
            - {name: PUBLISH, value: {{ .Files.Get "files/publish.py" | toJson }}}
          command:
            - sh
            - -ec
            - |
              coxveil dev init /tmp/federation --broker demo-aggregator-broker --data-folder /data --epsilon {{ .Values.budget }}{{ if .Values.verifier }} --verifier{{ end }}
              python -c "$PUBLISH" /tmp/federation
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory}
