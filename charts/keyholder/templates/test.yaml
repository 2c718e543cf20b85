{{ include "coxveil.test" . }}
