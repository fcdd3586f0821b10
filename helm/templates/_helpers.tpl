{{- define "tidegate.name" -}}
{{- (contains "tidegate" .Release.Name | ternary .Release.Name (printf "%s-tidegate" .Release.Name)) | trunc 46 | trimSuffix "-" -}}
{{- end }}

{{- define "tidegate.selector" -}}
app.kubernetes.io/name: tidegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: gateway
{{- end }}

{{- define "tidegate.redisSelector" -}}
{{ include "tidegate.selector" . | replace "component: gateway" "component: redis" }}
{{- end }}

{{- define "tidegate.labels" -}}
{{ include "tidegate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tidegate.secret" -}}
{{ .Values.secrets.existing | default (include "tidegate.name" .) }}
{{- end }}

{{/* Empty without Redis. */}}
{{- define "tidegate.redisUrl" -}}
{{- if and .Values.redis.url .Values.redis.bundled.enabled -}}
{{- fail "Set redis.url or redis.bundled.enabled, not both." -}}
{{- else if .Values.redis.bundled.enabled -}}
redis://:${file:redis-password}@{{ include "tidegate.name" . }}-redis:6379/0
{{- else -}}
{{ .Values.redis.url }}
{{- end -}}
{{- end }}

{{- define "tidegate.replicated" -}}
{{ if or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) }}true{{ end }}
{{- end }}

{{- define "tidegate.podSecurity" -}}
runAsNonRoot: true
runAsUser: 10001
runAsGroup: 10001
fsGroup: 10001
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "tidegate.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "tidegate.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .storageClass }}
storageClassName: {{ . | quote }}
{{- end }}
resources:
  requests: {storage: {{ .size | quote }}}
{{- end }}
