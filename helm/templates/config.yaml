{{- $config := deepCopy .Values.config }}
{{- range list "state" "data_dir" "admin_token" "state_secret" }}
{{- if hasKey $config . }}
{{- fail (printf "config.%s is set by the chart. Use the redis, persistence and secrets values." .) }}
{{- end }}
{{- end }}
{{- if hasKey ($config.limits | default dict) "drain_seconds" }}
{{- fail "config.limits.drain_seconds is set by the chart. Use the drainSeconds value." }}
{{- end }}
{{- /* Helm sorts maps, but the first provider of an API gets unrouted requests and callers' own keys. */}}
{{- $providers := $config.providers | default dict }}
{{- $listed := .Values.providerOrder | default list }}
{{- $order := $listed }}
{{- range $name, $provider := $providers }}
{{- range $other, $its := omit $providers $name }}
{{- if and (eq (lower $provider.api) (lower $its.api)) (not (has $name $listed)) }}
{{- fail (printf "The providers %s and %s speak one API, and Helm forgets their order. List both in providerOrder." $name $other) }}
{{- end }}
{{- end }}
{{- $order = append $order $name }}
{{- end }}
{{- range $listed }}
{{- if not (hasKey $providers .) }}
{{- fail (printf "providerOrder names %s, which is not in config.providers." .) }}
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
  tidegate.yaml: | {{- toYaml (omit $config "providers") | nindent 4 }}
    {{- if $providers }}
    providers:
      {{- range uniq $order }}
      {{- toYaml (pick $providers .) | nindent 6 }}
      {{- end }}
    {{- end }}
