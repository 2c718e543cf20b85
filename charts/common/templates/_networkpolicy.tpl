{{/* The default is here, since `helm upgrade --reuse-values` would not add it, and a rule with no peers allows all. */}}
{{- define "coxveil.dnsEgress" -}}
- ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  to:
    {{- with .Values.networkPolicy.dnsTo }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
      podSelector:
        matchExpressions: [{key: k8s-app, operator: In, values: [kube-dns, coredns, node-local-dns]}]
    # NodeLocal DNSCache is on the node's own network, where no selector matches.
    - ipBlock: {cidr: 169.254.20.10/32}
    {{- end }}
{{- end }}

{{- define "coxveil.networkPolicy" -}}
{{- if .Values.networkPolicy.enabled }}
{{- $component := list . (include "coxveil.role" .) }}
{{- if and (eq (include "coxveil.role" .) "site") (not .Values.networkPolicy.brokerTo) }}
{{- fail "The pod with patient data could reach any address. Name the broker's: --set 'networkPolicy.brokerTo[0].ipBlock.cidr=192.0.2.7/32'" }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled (not .Values.networkPolicy.metricsFrom) }}
{{- fail "The NetworkPolicy would keep Prometheus out. Name it in networkPolicy.metricsFrom." }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "coxveil.name" . }}
  labels: {{- include "coxveil.labels" $component | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coxveil.selector" $component | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9464}]
      from:
        - podSelector:
            matchLabels: {{- include "coxveil.selector" (list . "test") | nindent 14 }}
        {{- with .Values.networkPolicy.metricsFrom }}{{ toYaml . | nindent 8 }}{{ end }}
  egress:
    {{- include "coxveil.dnsEgress" . | nindent 4 }}
    {{- with .Values.networkPolicy.databaseTo }}
    - ports: [{port: {{ $.Values.networkPolicy.databasePort | default 5432 | int }}}]
      to: {{- toYaml . | nindent 8 }}
    {{- end }}
    - ports:
        {{- range .Values.networkPolicy.brokerPorts }}
        - port: {{ int . }}
        {{- end }}
      {{- with .Values.networkPolicy.brokerTo }}
      to: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
