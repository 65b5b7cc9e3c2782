{{- if .Values.offer }}
apiVersion: shop.example.com/v1
kind: Offer
metadata: {{- include "shop.metadata" . | nindent 2 }}
spec: {percent: 10}
{{- end }}
