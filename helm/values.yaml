image:
  # Build it from the Dockerfile, and push it to your registry.
  repository: tidegate
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs Redis.
replicaCount: 1
workers: 1

# tidegate.yaml. The chart sets state, data_dir, admin_token and state_secret.
# Running pods take a change without a restart.
config: {}
# Where providers share an API: their names, the default one first. Helm keeps no order in a map.
providerOrder: []

secrets:
  # A Secret with admin-token and state-secret, and redis-password for the bundled Redis (safe in a URL).
  # If empty, the chart generates one and keeps it across upgrades. Tools that only render the chart cannot keep it.
  existing: ""
  # More Secrets. `config` reads each of their keys as ${file:KEY}.
  extra: []

env: []  # such as OTEL_EXPORTER_OTLP_ENDPOINT

redis:
  # An external Redis, such as "rediss://:${file:redis-password}@redis.example.com:6379/0".
  url: ""
  bundled:
    enabled: false
    image: redis:7.4-alpine
    maxMemory: 512mb
    size: 4Gi
    storageClass: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}

# The SQLite database's volume, without Redis.
persistence:
  size: 5Gi
  storageClass: ""

# How long open streams may go on after a pod is told to stop.
drainSeconds: 600

service:
  type: ClusterIP
  port: 4100
  annotations: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 2Gi}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

# Made when there can be several replicas.
podDisruptionBudget:
  maxUnavailable: 1

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"

serviceAccountName: ""
podLabels: {}
podAnnotations: {}
affinity: {}
# These two also place the bundled Redis.
nodeSelector: {}
tolerations: []
