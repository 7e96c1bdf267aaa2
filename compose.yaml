# Driftline with Prometheus, Alertmanager and Grafana. docs/guides/deploying.md says how to make its .env.
# Ports open on loopback only: nothing here speaks TLS, and Prometheus and Alertmanager ask for no password.
name: driftline

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # Unlike the default, it rotates.

services:
  driftline:
    <<: *service
    build: .
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 30s
    environment:
      DRIFTLINE_TOKEN: ${DRIFTLINE_TOKEN:?see docs/guides/deploying.md}
      INGEST_TOKEN: ${INGEST_TOKEN:?see docs/guides/deploying.md}
      PROMETHEUS_TOKEN: ${PROMETHEUS_TOKEN:?see docs/guides/deploying.md}
    ports: ["127.0.0.1:8470:8470"]
    volumes:
      - driftline:/data
      # The folder, since a mounted file keeps its old content when an editor replaces it.
      - ./deploy/compose/driftline:/etc/driftline:ro

  # It does not wait for Driftline, because it is what reports that Driftline is down.
  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
    secrets: [prometheus-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/prometheus/rules.yml:/etc/driftline/rules.yml:ro

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - alertmanager:/alertmanager
      - ./dashboards/prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/guides/deploying.md}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/compose/datasource.yml:/etc/grafana/provisioning/datasources/driftline.yml:ro
      - ./dashboards/grafana/provisioning.yml:/etc/grafana/provisioning/dashboards/driftline.yml:ro
      - ./dashboards/grafana:/var/lib/grafana/dashboards/driftline:ro

secrets:
  prometheus-token: {environment: PROMETHEUS_TOKEN}

volumes:
  driftline:
  prometheus:
  alertmanager:
  grafana:
