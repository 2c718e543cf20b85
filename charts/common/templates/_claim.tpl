{{/* A claim that outlives its release. Takes a list: the context, the claim's name and its `persistence` values. */}}
{{- define "coxveil.claim" -}}
{{- $persistence := index . 2 }}
{{- if and $persistence.existingClaim $persistence.storageClass }}
{{- fail "An existing claim already has its storage class. Set existingClaim or storageClass, not both." }}
{{- end }}
{{- if not $persistence.existingClaim -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ index . 1 }}
  labels: {{- include "coxveil.labels" (list (first .) (include "coxveil.role" (first .))) | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $persistence.size }}}
{{- end }}
{{- end }}
