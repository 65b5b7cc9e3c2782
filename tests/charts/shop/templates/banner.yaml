{{- if .Values.banner }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-banner
data:
  colour: {{ .Values.colour | quote }}
{{- end }}
