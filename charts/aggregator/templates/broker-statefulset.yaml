{{- if .Values.broker.enabled }}
{{- $name := printf "%s-broker" (include "coxveil.name" .) }}
{{- $component := list . "broker" }}
{{- $replicas := .Values.broker.replicas | default 1 | int }}
{{- $clustered := gt $replicas 1 }}
{{- if and $clustered .Values.broker.persistence.existingClaim }}
{{- fail "Each of the broker's nodes needs a claim of its own. Remove broker.persistence.existingClaim." }}
{{- end }}
{{- /* A StatefulSet cannot gain claim templates, so a cluster has another name and an upgrade replaces the one node. */}}
{{- $set := ternary (print $name "s") $name $clustered }}
{{- $domain := printf "%s.%s" $set .Release.Namespace }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $set }}
  labels: {{- include "coxveil.labels" $component | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ ternary $set (print $name "-metrics") $clustered }}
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
      {{- if $clustered }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "coxveil.selector" $component | nindent 20 }}
      {{- end }}
      containers:
        - name: broker
          {{- include "coxveil.image" (list . .Values.broker.image) | nindent 10 }}
          {{- include "coxveil.confined" . | nindent 10 }}
          args: [sh, -ec, {{ .Files.Get "files/start-broker.sh" | toJson }}]
          env:
            - {name: SETTINGS, value: /etc/coxveil/broker}
            - name: MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            - {name: RABBITMQ_CONFIG_FILE, value: /tmp/rabbitmq.conf}
            - {name: RABBITMQ_ENABLED_PLUGINS_FILE, value: /etc/coxveil/broker/enabled_plugins}
            # Erlang refuses a cookie that the group can read, as fsGroup would make it on the volume.
            - {name: HOME, value: /tmp}
            {{- if $clustered }}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: RABBITMQ_NODENAME, value: "rabbit@$(POD).{{ $domain }}"}
            - {name: RABBITMQ_USE_LONGNAME, value: "true"}
            - {name: PEERS, value: "{{ range until $replicas }}rabbit@{{ $set }}-{{ . }}.{{ $domain }} {{ end }}"}
            {{- else }}
            - {name: RABBITMQ_NODENAME, value: rabbit@localhost}
            - {name: ERL_EPMD_ADDRESS, value: 127.0.0.1}
            {{- end }}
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
        {{- if not $clustered }}
        - name: queues
          persistentVolumeClaim:
            claimName: {{ .Values.broker.persistence.existingClaim | default $name | quote }}
        {{- end }}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        - name: log
          emptyDir: {sizeLimit: 256Mi}
  {{- if $clustered }}
  volumeClaimTemplates:
    - metadata: {name: queues}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.broker.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.broker.persistence.size }}}
  {{- end }}
{{- else if or .Values.broker.existingSecret .Values.broker.ingress.enabled .Values.broker.tlsRoute.enabled }}
{{- fail "broker.enabled is false, so there is no broker to configure or expose. Remove the other broker values." }}
{{- end }}
