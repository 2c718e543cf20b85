{{/*
The one pod of a party. Takes a dictionary: `context` and, optionally, more `args` and the YAML of more `mounts`,
`volumes`, `containers` and `initContainers`.
*/}}
{{- define "coxveil.statefulSet" -}}
{{- $more := . }}
{{- with .context }}
{{- $role := include "coxveil.role" . }}
{{- $component := list . $role -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "coxveil.name" . }}
  labels: {{- include "coxveil.labels" $component | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ include "coxveil.name" . }}
  # Lets an upgrade replace a pod that never became ready. The old pod still ends before the new one starts.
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
      affinity:
        # Every node has the same value of this label, so a second replica can be scheduled nowhere.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/os
              labelSelector:
                matchLabels: {{- include "coxveil.selector" $component | nindent 18 }}
      {{- with $more.initContainers }}
      initContainers: {{- . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ $role }}
          args: {{ concat (list "serve" $role) ($more.args | default list) | toJson }}
          {{- include "coxveil.partyContainer" . | nindent 10 }}
            {{- with $more.mounts }}{{ . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
        {{- with $more.containers }}{{ . | nindent 8 }}{{ end }}
        {{- with .Values.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
        {{- include "coxveil.partyVolumes" . | nindent 8 }}
        {{- with $more.volumes }}{{ . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
