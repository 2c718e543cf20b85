{{/* For `helm test`: the service is connected to its broker, ready for jobs, and serves its metrics. */}}
{{- define "coxveil.test" -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "coxveil.name" . }}-test
  labels: {{- include "coxveil.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "coxveil.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      {{- include "coxveil.image" (list . .Values.image) | nindent 6 }}
      {{- include "coxveil.confined" . | nindent 6 }}
      {{- include "coxveil.errandResources" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          from urllib.request import urlopen

          service = "http://{{ include "coxveil.name" . }}:9464"
          urlopen(f"{service}/readyz", timeout=60)
          assert b"coxveil_broker_connected{" in urlopen(f"{service}/metrics", timeout=60).read()
{{- end }}
