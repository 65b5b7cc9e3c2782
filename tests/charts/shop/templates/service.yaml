apiVersion: v1
kind: Service
metadata: {{- include "shop.metadata" . | nindent 2 }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 80, protocol: TCP}]
