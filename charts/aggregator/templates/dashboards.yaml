{{ include "coxveil.dashboards" . }}
