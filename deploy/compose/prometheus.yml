global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [/etc/driftline/rules.yml]

scrape_configs:
  - job_name: driftline
    authorization: {credentials_file: /run/secrets/prometheus-token}
    static_configs:
      - targets: ["driftline:8470"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
