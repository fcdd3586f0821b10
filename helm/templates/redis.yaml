{{- if .Values.redis.bundled.enabled }}
{{- $redis := .Values.redis.bundled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tidegate.name" . }}-redis
  labels: {{- include "tidegate.redisSelector" . | nindent 4 }}
spec:
  selector: {{- include "tidegate.redisSelector" . | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "tidegate.name" . }}-redis
  labels: {{- include "tidegate.redisSelector" . | nindent 4 }}
spec:
  serviceName: {{ include "tidegate.name" . }}-redis
  replicas: 1
  selector:
    matchLabels: {{- include "tidegate.redisSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tidegate.redisSelector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      securityContext: {{- include "tidegate.podSecurity" . | nindent 8 }}
      {{- range list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if get $.Values . }}
      {{ . }}: {{- toYaml (get $.Values .) | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: redis
          image: {{ $redis.image | quote }}
          command: [redis-server]
          # An evicted key would be spend forgotten.
          args: [--appendonly, "yes", --maxmemory-policy, noeviction, --maxmemory, {{ $redis.maxMemory | quote }},
                 --requirepass, $(REDISCLI_AUTH), --dir, /data]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ include "tidegate.secret" . | quote }}, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: redis}
          securityContext: {{- include "tidegate.containerSecurity" . | nindent 12 }}
          resources: {{- toYaml $redis.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "tidegate.claim" $redis | nindent 8 }}
{{- end }}
