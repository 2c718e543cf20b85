{{ include "coxveil.networkPolicy" . }}
