apiVersion: apps/v1
kind: Deployment
metadata: {{- include "shop.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers: [{name: web, image: example.invalid/web}]
