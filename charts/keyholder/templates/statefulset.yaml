{{ include "coxveil.statefulSet" (dict "context" .) }}
