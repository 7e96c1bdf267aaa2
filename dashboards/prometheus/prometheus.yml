# An example, for Driftline and Alertmanager on this machine.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [rules.yml]

scrape_configs:
  - job_name: driftline
    static_configs:
      - targets: ["127.0.0.1:8470"]  # Every replica, not a load balancer.
    # Where Driftline has tokens, one with the role `read`:
    # authorization: {credentials_file: /etc/prometheus/driftline-token}

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
