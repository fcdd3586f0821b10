{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tidegate.name" . }}
  labels: {{- merge (include "tidegate.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
{{- $rules := .Files.Get "files/rules.yml" }}
{{- if not (contains "groups:" $rules) }}
{{- fail "files/rules.yml is not a link to dashboards/rules.yml. Clone with core.symlinks=true." }}
{{- end }}
spec: {{- $rules | nindent 2 }}
{{- end }}
