# The gateway with its store and monitoring, on one host. docs/dashboards.md shows how to make the four secrets.
name: tidegate

services:
  gateway:
    build: ..
    restart: unless-stopped
    environment:
      TIDEGATE_CONFIG: /etc/tidegate/tidegate.yaml
      TIDEGATE_ADMIN_TOKEN: ${TIDEGATE_ADMIN_TOKEN:?set it in dashboards/.env}
      TIDEGATE_STATE_SECRET: ${TIDEGATE_STATE_SECRET:?set it in dashboards/.env}
      REDIS_PASSWORD: ${REDIS_PASSWORD:?set it in dashboards/.env}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    ports: ["127.0.0.1:4100:4100"]
    # The folder, since a mounted file would not follow an editor that replaces it.
    volumes: ["./stack/gateway:/etc/tidegate:ro"]
    stop_grace_period: 10m
    depends_on:
      redis: {condition: service_healthy}

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it in dashboards/.env}
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in dashboards/.env}
    healthcheck: {test: redis-cli ping | grep PONG, interval: 2s, retries: 30}
    volumes: ["redis:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./stack/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./stack/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  # Keeps traces in memory.
  jaeger:
    image: jaegertracing/jaeger:2.11.0
    restart: unless-stopped
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports: ["127.0.0.1:16686:16686"]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in dashboards/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/tidegate-overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./stack/grafana-sources.yml:/etc/grafana/provisioning/datasources/tidegate.yml:ro
      - ./stack/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/tidegate.yml:ro
      - ./grafana:/etc/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  redis:
  prometheus:
  alertmanager:
  grafana:
