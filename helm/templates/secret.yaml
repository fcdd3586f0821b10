{{- if not .Values.secrets.existing }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "tidegate.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tidegate.name" . }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
  annotations:
    # The volumes outlive the release, and cannot be read without it.
    helm.sh/resource-policy: keep
data:
  {{- range list "admin-token" "state-secret" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 43 | b64enc) | quote }}
  {{- end }}
{{- end }}
