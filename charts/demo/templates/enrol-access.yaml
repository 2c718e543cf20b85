{{- define "coxveil.enrolMetadata" -}}
name: demo-enrol
labels: {{- include "coxveil.labels" (list . "enrol") | nindent 2 }}
annotations:
  helm.sh/hook: pre-install
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
# The enrolment Job may create Secrets, and neither read nor change any.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "coxveil.enrolMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "coxveil.enrolMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "coxveil.enrolMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: demo-enrol}
subjects:
  - {kind: ServiceAccount, name: demo-enrol, namespace: {{ .Release.Namespace | quote }}}
