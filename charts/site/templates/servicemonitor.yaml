{{ include "coxveil.serviceMonitor" . }}
