apiVersion: v1
kind: Secret
metadata: {{- include "shop.metadata" . | nindent 2 }}
stringData:
  password: {{ .Values.password | quote }}
