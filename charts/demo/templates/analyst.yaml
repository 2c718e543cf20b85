# An idle pod with the analyst's identity, to run commands in.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: demo-analyst
  labels: {{- include "coxveil.labels" (list . "analyst") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "coxveil.selector" (list . "analyst") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "coxveil.labels" (list . "analyst") | nindent 8 }}
    spec:
      {{- include "coxveil.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: analyst
          {{- include "coxveil.image" (list . .Values.image) | nindent 10 }}
          {{- include "coxveil.confined" . | nindent 10 }}
          {{- include "coxveil.errandResources" . | nindent 10 }}
          command: [sleep, infinity]
          workingDir: /tmp
          env:
            - {name: COXVEIL_STATE, value: /tmp/state}
          volumeMounts:
            - {name: home, mountPath: /etc/coxveil/home, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home
          secret: {secretName: demo-analyst, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
