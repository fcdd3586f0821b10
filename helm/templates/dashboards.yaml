{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}-dashboards
  labels: {{- merge (include "tidegate.labels" . | fromYaml) .Values.dashboards.labels | toYaml | nindent 4 }}
{{- $files := .Files.Glob "files/dashboards/*.json" }}
{{- if not $files }}
{{- fail "files/dashboards is not a link to dashboards/grafana. Clone with core.symlinks=true." }}
{{- end }}
data: {{- $files.AsConfig | nindent 2 }}
{{- end }}
