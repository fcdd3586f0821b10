{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}-dashboards
  labels: {{- merge (include "tidegate.labels" . | fromYaml) .Values.dashboards.labels | toYaml | nindent 4 }}
data: {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
