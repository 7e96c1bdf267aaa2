# An example: critical alerts page, and the rest go to chat. Put your own receivers in place of the webhooks.
route:
  receiver: chat
  group_by: [alertname, model, owner]  # One fault in a model often trips several checks.
  group_wait: 30s
  group_interval: 5m
  routes:
    # - {matchers: ['owner="risk-team"', 'severity="critical"'], receiver: risk-pager}
    - {matchers: ['severity="critical"'], receiver: pager}

inhibit_rules:
  # A critical alert mutes only warnings about the very same figure.
  - source_matchers: ['alertname="DriftlineAlert"']
    target_matchers: ['alertname="DriftlineWarning"']
    equal: [namespace, model, check, subject]
  - source_matchers: ['alertname="DriftlineDiskFull"']
    target_matchers: ['alertname="DriftlineDiskFilling"']
    equal: [job]

receivers:
  - name: pager
    webhook_configs: [{url: "http://127.0.0.1:5001/pager"}]
  - name: chat
    webhook_configs: [{url: "http://127.0.0.1:5001/chat"}]
