{{- if .Values.broker.enabled }}
{{- $name := printf "%s-broker" (include "coxveil.name" .) }}
{{- $component := list . "broker" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "coxveil.labels" $component | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "coxveil.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "coxveil.labels" $component | fromYaml | mergeOverwrite (deepCopy .Values.podLabels) | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "coxveil.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: broker
          {{- include "coxveil.image" (list . .Values.broker.image) | nindent 10 }}
          {{- include "coxveil.confined" . | nindent 10 }}
          env:
            - {name: RABBITMQ_CONFIG_FILE, value: /etc/coxveil/broker/rabbitmq.conf}
            - {name: RABBITMQ_ENABLED_PLUGINS_FILE, value: /etc/coxveil/broker/enabled_plugins}
            - {name: RABBITMQ_NODENAME, value: rabbit@localhost}
            # Erlang refuses a cookie that the group can read, as fsGroup would make it on the volume.
            - {name: HOME, value: /tmp}
            - {name: ERL_EPMD_ADDRESS, value: 127.0.0.1}
          ports:
            - {name: amqps, containerPort: 5671}
            - {name: metrics, containerPort: 15692}
          readinessProbe:
            tcpSocket: {port: amqps}
            periodSeconds: 5
          resources: {{- toYaml .Values.broker.resources | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/coxveil/broker, readOnly: true}
            - {name: queues, mountPath: /var/lib/rabbitmq}
            - {name: tmp, mountPath: /tmp}
            - {name: log, mountPath: /var/log/rabbitmq}
      volumes:
        - name: settings
          secret:
            secretName: {{ required "Set broker.existingSecret to the Secret that holds the coordinator's broker folder, or broker.enabled to false." .Values.broker.existingSecret | quote }}
            defaultMode: 0440
        - name: queues
          persistentVolumeClaim:
            claimName: {{ .Values.broker.persistence.existingClaim | default $name | quote }}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        - name: log
          emptyDir: {sizeLimit: 256Mi}
{{- else if or .Values.broker.existingSecret .Values.broker.ingress.enabled .Values.broker.tlsRoute.enabled }}
{{- fail "broker.enabled is false, so there is no broker to configure or expose. Remove the other broker values." }}
{{- end }}
