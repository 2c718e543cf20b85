{{- if include "coxveil.hasConsole" . }}
{{- $console := .Values.console }}
{{- $component := list . "site" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "coxveil.name" . }}-console
  labels: {{- include "coxveil.labels" (list . "console") | nindent 4 }}
spec:
  # The console is where an officer learns why the site is not ready.
  publishNotReadyAddresses: true
  selector: {{- include "coxveil.selector" $component | nindent 4 }}
  ports:
    - {name: console, port: 8470, targetPort: console}
{{- if .Values.networkPolicy.enabled }}
{{- if not (and $console.from $console.providerTo) }}
{{- fail "The NetworkPolicy would cut the console off. Name your Ingress in console.from, and the OpenID provider in console.providerTo." }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "coxveil.name" . }}-console
  labels: {{- include "coxveil.labels" (list . "console") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coxveil.selector" $component | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8470}]
      from: {{- toYaml $console.from | nindent 8 }}
  egress:
    - ports: [{port: {{ $console.providerPort | default 443 | int }}}]
      to: {{- toYaml $console.providerTo | nindent 8 }}
{{- end }}
{{- end }}
