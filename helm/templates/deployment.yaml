{{- $redis := include "tidegate.redisUrl" . }}
{{- if and (include "tidegate.replicated" .) (not $redis) }}
{{- fail "Several replicas need Redis, or each would have budgets of its own. Set redis.url or redis.bundled.enabled." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tidegate.name" . }}
  labels: {{- include "tidegate.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if $redis }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "tidegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tidegate.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # The one part of the config that a running pod cannot take.
        checksum/state: {{ sha256sum $redis | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      securityContext: {{- include "tidegate.podSecurity" . | nindent 8 }}
      {{- range list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if get $.Values . }}
      {{ . }}: {{- toYaml (get $.Values .) | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tidegate.selector" . | nindent 14 }}
      containers:
        - name: gateway
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --host, 0.0.0.0, --workers, {{ .Values.workers | quote }}]
          env:
            - {name: TIDEGATE_CONFIG, value: /etc/tidegate/tidegate.yaml}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 4100}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a Redis outage would take every replica away, and with them the policies that fail open.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              # The Service goes on sending new connections for a moment.
              exec: {command: [sleep, "5"]}
          securityContext: {{- include "tidegate.containerSecurity" . | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/tidegate, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            defaultMode: 288  # 0440
            sources:
              - configMap: {name: {{ include "tidegate.name" . }}}
              {{- range prepend .Values.secrets.extra (include "tidegate.secret" .) }}
              - secret: {name: {{ . | quote }}}
              {{- end }}
        - name: data
          {{- if $redis }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ include "tidegate.name" . }}}
          {{- end }}
        - {name: tmp, emptyDir: {}}
