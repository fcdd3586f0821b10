{{- $config := deepCopy .Values.config }}
{{- range list "state" "data_dir" "admin_token" "state_secret" }}
{{- if hasKey $config . }}
{{- fail (printf "config.%s is set by the chart. Use the redis, persistence and secrets values." .) }}
{{- end }}
{{- end }}
{{- $_ := set $config "state" (include "tidegate.redisUrl" . | default "sqlite:////data/tidegate.db") }}
{{- $_ := set $config "admin_token" "${file:admin-token}" }}
{{- $_ := set $config "state_secret" "${file:state-secret}" }}
{{- $_ := set $config "limits" (set ($config.limits | default dict) "drain_seconds" (int .Values.drainSeconds)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tidegate.name" . }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
data:
  tidegate.yaml: | {{- toYaml $config | nindent 4 }}
