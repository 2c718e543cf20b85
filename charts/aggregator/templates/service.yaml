{{ include "coxveil.service" . }}
