# For Grafana's provisioning/dashboards/ folder. `path` is where you put the JSON files.
apiVersion: 1
providers:
  - name: driftline
    folder: Driftline
    type: file
    options:
      path: /var/lib/grafana/dashboards/driftline
