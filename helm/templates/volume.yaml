{{- if not (include "tidegate.redisUrl" .) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "tidegate.name" . }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
  annotations:
    # It holds the ledger.
    helm.sh/resource-policy: keep
spec: {{- include "tidegate.claim" .Values.persistence | nindent 2 }}
{{- end }}
