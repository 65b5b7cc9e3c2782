{{- define "shop.metadata" -}}
name: {{ .Release.Name }}
labels: {colour: {{ .Values.colour | quote }}}
{{- end }}
