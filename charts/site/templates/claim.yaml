{{ include "coxveil.claim" (list . (include "coxveil.name" .) .Values.persistence) }}
