# Changes apply as you save them. A new ${NAME} also needs a line in compose.yaml, and `docker compose up -d`.
external_url: http://localhost:8470
tokens:
  - {name: admin, role: admin, token: "${DRIFTLINE_TOKEN}"}
  - {name: ingest, role: ingest, token: "${INGEST_TOKEN}"}
  - {name: prometheus, role: read, token: "${PROMETHEUS_TOKEN}"}
