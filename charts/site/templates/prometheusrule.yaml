{{ include "coxveil.prometheusRule" . }}
