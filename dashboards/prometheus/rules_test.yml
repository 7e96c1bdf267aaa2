# promtool test rules rules_test.yml
# Replicas `a` and `b` share their state, and count their own work. Their job is in a namespace, which alerts keep.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: an alert is forwarded once, keeps its identity when its wording changes, and resolves at once
    interval: 1m
    input_series:
      - &a {series: 'driftline_build_info{namespace="prod", job="ml", instance="a", url="https://dl.example"}', values: 1x200}
      - &b {series: 'driftline_build_info{namespace="prod", job="ml", instance="b", url="https://dl.example"}', values: 1x200}
      - series: &loans driftline_alert_info{namespace="prod", job="ml", instance="a", model="loans", check="performance", subject="accuracy", severity="critical", owner="risk", silenced="false", summary="accuracy fell to 71%", cause="v7 was deployed", url="https://dl.example/alerts/al_1"}
        values: 1x4 stale
      - series: driftline_alert_info{namespace="prod", job="ml", instance="b", model="loans", check="performance", subject="accuracy", severity="critical", owner="risk", silenced="false", summary="accuracy fell to 71%", cause="v7 was deployed", url="https://dl.example/alerts/al_1"}
        values: 1x5 stale
      - series: driftline_alert_info{namespace="prod", job="ml", instance="a", model="loans", check="performance", subject="accuracy", severity="critical", owner="risk", silenced="false", summary="accuracy fell to 65%", url="https://dl.example/alerts/al_1"}
        values: _x5 1x4 stale
    alert_rule_test:
      - eval_time: 0m
        alertname: DriftlineAlert
        exp_alerts: &forwarded
          - exp_labels: &identity {namespace: prod, model: loans, check: performance, subject: accuracy, severity: critical, owner: risk}
            exp_annotations:
              summary: "loans: accuracy fell to 71%"
              description: "Likeliest cause: v7 was deployed\nhttps://dl.example/alerts/al_1"
              runbook_url: https://dl.example/runbook#performance
      - eval_time: 9m
        alertname: DriftlineAlert
        exp_alerts:
          - exp_labels: *identity
            exp_annotations:
              summary: "loans: accuracy fell to 65%"
              description: https://dl.example/alerts/al_1
              runbook_url: https://dl.example/runbook#performance
      - {eval_time: 10m, alertname: DriftlineAlert}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="DriftlineAlert"}[1h])
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="DriftlineAlert", alertstate="firing", namespace="prod", model="loans", check="performance", subject="accuracy", severity="critical", owner="risk"}'
            value: 10

  - name: warnings have a name of their own, and two that differ only in their labels are two
    interval: 1m
    input_series:
      - *a
      - series: driftline_alert_info{job="ml", model="churn", check="limit", subject="f1", labels="limit=\"min 0.8\"", severity="warning", silenced="false", summary="under 0.8", url="https://dl.example/alerts/al_3"}
        values: 1 stale
      - series: driftline_alert_info{job="ml", model="churn", check="limit", subject="f1", labels="limit=\"min 0.6\"", severity="warning", silenced="false", summary="under 0.6", url="https://dl.example/alerts/al_4"}
        values: 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: DriftlineAlert}
      - eval_time: 0m
        alertname: DriftlineWarning
        exp_alerts:
          - exp_labels: {model: churn, check: limit, subject: f1, labels: limit="min 0.8", severity: warning}
            exp_annotations: {summary: "churn: under 0.8", description: https://dl.example/alerts/al_3, runbook_url: https://dl.example/runbook#limit}
          - exp_labels: {model: churn, check: limit, subject: f1, labels: limit="min 0.6", severity: warning}
            exp_annotations: {summary: "churn: under 0.6", description: https://dl.example/alerts/al_4, runbook_url: https://dl.example/runbook#limit}
      - {eval_time: 1m, alertname: DriftlineWarning}

  - name: a silenced alert is not forwarded until its silence ends
    interval: 1m
    input_series:
      - *a
      - series: driftline_alert_info{namespace="prod", job="ml", check="no_data", subject="orders", severity="critical", silenced="true", summary="no orders since 09:00", url="https://dl.example/alerts/al_2"}
        values: 1x4 stale
      - series: driftline_alert_info{namespace="prod", job="ml", check="no_data", subject="orders", severity="critical", silenced="false", summary="no orders since 09:00", url="https://dl.example/alerts/al_2"}
        values: _x5 1
    alert_rule_test:
      - {eval_time: 4m, alertname: DriftlineAlert}
      - eval_time: 5m
        alertname: DriftlineAlert
        exp_alerts:
          - exp_labels: {namespace: prod, check: no_data, subject: orders, severity: critical}
            exp_annotations:
              summary: no orders since 09:00
              description: https://dl.example/alerts/al_2
              runbook_url: https://dl.example/runbook#no_data

  - name: an outage pages after five minutes and resolves nothing, though another installation answers
    interval: 1m
    external_url: https://prometheus.example
    input_series:
      - {series: 'driftline_build_info{namespace="prod", job="ml", instance="a", url="https://dl.example"}', values: 1 stale _x58 1x5}
      - {series: 'driftline_build_info{job="staging", url="https://staging.example"}', values: 1x70}
      - {series: *loans, values: 1 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: DriftlineDown}
      - eval_time: 6m
        alertname: DriftlineDown
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, severity: critical}
            exp_annotations: &down
              summary: Driftline is down, so models are not being watched
              description: >-
                Read the scrape error on Prometheus's targets page. Connection refused: start Driftline and read its log.
                401 or 403: Prometheus needs a read token. 503: the state store cannot be read, so check the disk,
                or PostgreSQL.
              runbook_url: https://prometheus.example/targets
      - {eval_time: 59m, alertname: DriftlineAlert, exp_alerts: *forwarded}
      - {eval_time: 60m, alertname: DriftlineAlert}
      - {eval_time: 60m, alertname: DriftlineDown}

  - name: after a day without Driftline its alerts are let go, but it is still down
    interval: 1m
    external_url: https://prometheus.example
    input_series:
      - {series: 'driftline_build_info{namespace="prod", job="ml", instance="a", url="https://dl.example"}', values: 1 stale}
      - {series: *loans, values: 1 stale}
    alert_rule_test:
      - {eval_time: 23h, alertname: DriftlineAlert, exp_alerts: *forwarded}
      - {eval_time: 23h, alertname: DriftlineDown, exp_alerts: [{exp_labels: {namespace: prod, job: ml, severity: critical}, exp_annotations: *down}]}
      - {eval_time: 24h10m, alertname: DriftlineAlert}
      - {eval_time: 24h10m, alertname: DriftlineDown, exp_alerts: &nameless [{exp_labels: {severity: critical}, exp_annotations: *down}]}

  - name: a Driftline that was never scraped is down
    interval: 1m
    external_url: https://prometheus.example
    alert_rule_test:
      - {eval_time: 5m, alertname: DriftlineDown, exp_alerts: *nameless}

  - name: one replica of two is enough
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_build_info{namespace="prod", job="ml", instance="b", url="https://dl.example"}', values: 1 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: DriftlineDown}

  - name: a crash loop pages, and a rolling restart does not
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_start_timestamp_seconds{namespace="prod", job="ml", instance="a"}', values: 0x4 1x4 2x4 3x4 4x4}
      - {series: 'driftline_start_timestamp_seconds{namespace="prod", job="ml", instance="b"}', values: 0x4 1x19}
    alert_rule_test:
      - {eval_time: 19m, alertname: DriftlineRestarting}
      - eval_time: 20m
        alertname: DriftlineRestarting
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, severity: critical}
            exp_annotations:
              summary: Driftline has restarted 4 times in half an hour
              description: Read the end of its last log, and see whether it was killed for memory or by a probe.
              runbook_url: https://dl.example/runbook#DriftlineRestarting

  - name: evaluation has stalled when no replica finishes one
    interval: 1m
    input_series:
      - *a
      - *b
      - {series: 'driftline_evaluation_lag_seconds{namespace="prod", job="ml", instance="a"}', values: 0+60x40}
      - {series: 'driftline_evaluation_lag_seconds{namespace="prod", job="ml", instance="b"}', values: 0x19 0+60x20}
    alert_rule_test:
      - {eval_time: 35m, alertname: DriftlineEvaluationStalled}
      - eval_time: 36m
        alertname: DriftlineEvaluationStalled
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, severity: critical}
            exp_annotations:
              summary: Driftline has finished no evaluation for 16m 0s
              description: No alert can fire or resolve. Unless it is working through history, restart it.
              runbook_url: https://dl.example/runbook#DriftlineEvaluationStalled

  - name: a model that keeps failing is named, and a KPI that failed once is not
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_evaluation_failing{namespace="prod", job="ml", instance="a", model="loans"}', values: 1x20}
      - {series: 'driftline_evaluation_failing{namespace="prod", job="ml", instance="b", model="loans"}', values: 1x20}
      - {series: 'driftline_evaluation_failing{namespace="prod", job="ml", instance="a", kpi="orders"}', values: 1 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: DriftlineEvaluationFailing}
      - eval_time: 15m
        alertname: DriftlineEvaluationFailing
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, model: loans, severity: warning}
            exp_annotations:
              summary: Driftline cannot evaluate loans
              description: Some or all of its checks are not running. Driftline's log has the traceback.
              runbook_url: https://dl.example/runbook#DriftlineEvaluationFailing

  - name: a stuck outbox pages, stays through a restart, and ends once it has drained
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_outbox_oldest_timestamp_seconds{namespace="prod", job="ml", instance="a", destination="pager"}', values: 0x16 stale _ 0x5 stale}
      - {series: 'driftline_outbox_oldest_timestamp_seconds{namespace="prod", job="ml", instance="a", destination="busy"}', values: 0+60x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: DriftlineOutboxStuck}
      - eval_time: 18m
        alertname: DriftlineOutboxStuck
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, destination: pager, severity: critical}
            exp_annotations:
              summary: A message to pager has waited 16m 0s
              description: People there are not hearing of alerts. GET /v1/deliveries has the last error.
              runbook_url: https://dl.example/runbook#DriftlineOutboxStuck
      - {eval_time: 31m, alertname: DriftlineOutboxStuck}

  - name: a message given up is told for an hour, and a retried one is not
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_delivery_attempts_total{namespace="prod", job="ml", destination="chat", outcome="given_up"}', values: 0x4 1x70}
      - {series: 'driftline_delivery_attempts_total{namespace="prod", job="ml", destination="chat", outcome="retried"}', values: 0+1x75}
    alert_rule_test:
      - {eval_time: 4m, alertname: DriftlineMessageLost}
      - eval_time: 5m
        alertname: DriftlineMessageLost
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, destination: chat, severity: warning}
            exp_annotations:
              summary: Driftline gave up on a message to chat
              description: Someone may have missed an alert. GET /v1/deliveries has the message and the error.
              runbook_url: https://dl.example/runbook#DriftlineMessageLost
      - {eval_time: 70m, alertname: DriftlineMessageLost}

  - name: refused rows are a share of what all replicas took, and a few do not count
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_rows_total{namespace="prod", job="ml", instance="a", model="loans", kind="labels", outcome="refused"}', values: 0+10x20}
      - {series: 'driftline_rows_total{namespace="prod", job="ml", instance="b", model="loans", kind="labels", outcome="accepted"}', values: 0+90x20}
      - {series: 'driftline_rows_total{namespace="prod", job="ml", instance="a", model="loans", kind="predictions", outcome="refused"}', values: 0+1x20}
      - {series: 'driftline_rows_total{namespace="prod", job="ml", instance="a", model="loans", kind="predictions", outcome="accepted"}', values: 0+200x20}
      - {series: 'driftline_rows_total{namespace="prod", job="ml", instance="a", kind="kpis", outcome="refused"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: DriftlineRowsRefused}
      - eval_time: 10m
        alertname: DriftlineRowsRefused
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, model: loans, kind: labels, severity: warning}
            exp_annotations:
              summary: Driftline refused 10% of the last hour's labels for loans
              description: The answer that the sender gets names each row, field and reason.
              runbook_url: https://dl.example/runbook#DriftlineRowsRefused

  - name: requests that keep being refused are told, and a short overload is not
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_requests_refused_total{namespace="prod", job="ml", status="401"}', values: 0+1x20}
      - {series: 'driftline_requests_refused_total{namespace="prod", job="ml", status="429"}', values: 0+100x3 300x17}
    alert_rule_test:
      - {eval_time: 14m, alertname: DriftlineRequestsRefused}
      - eval_time: 20m
        alertname: DriftlineRequestsRefused
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, status: "401", severity: warning}
            exp_annotations:
              summary: Driftline keeps answering 401 to requests that carry rows
              description: A sender that does not retry is losing them. The answer that it gets says why.
              runbook_url: https://dl.example/runbook#DriftlineRequestsRefused

  - name: a disk is filling when it is both low and falling
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_disk_free_bytes{namespace="prod", job="ml"}', values: 20000000000-10000000x100}
      - {series: 'driftline_disk_size_bytes{namespace="prod", job="ml"}', values: 100000000000x100}
      - {series: 'driftline_disk_free_bytes{job="steady"}', values: 20000000000x100}
      - {series: 'driftline_disk_size_bytes{job="steady"}', values: 100000000000x100}
      - {series: 'driftline_disk_free_bytes{job="roomy"}', values: 90000000000-100000000x100}
      - {series: 'driftline_disk_size_bytes{job="roomy"}', values: 100000000000x100}
    alert_rule_test:
      - {eval_time: 59m, alertname: DriftlineDiskFilling}
      - eval_time: 100m
        alertname: DriftlineDiskFilling
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, severity: warning}
            exp_annotations:
              summary: Driftline's disk will be full within two days; 19GB is free
              description: Enlarge the disk, or set retention.
              runbook_url: https://dl.example/runbook#DriftlineDiskFilling

  - name: a disk is full when little is free both in bytes and as a share
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_disk_free_bytes{namespace="prod", job="ml"}', values: 500000000x10}
      - {series: 'driftline_disk_size_bytes{namespace="prod", job="ml"}', values: 100000000000x10}
      - {series: 'driftline_disk_free_bytes{job="small"}', values: 500000000x10}
      - {series: 'driftline_disk_size_bytes{job="small"}', values: 1000000000x10}
      - {series: 'driftline_disk_free_bytes{job="huge"}', values: 100000000000x10}
      - {series: 'driftline_disk_size_bytes{job="huge"}', values: 10000000000000x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: DriftlineDiskFull}
      - eval_time: 5m
        alertname: DriftlineDiskFull
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, severity: critical}
            exp_annotations:
              summary: Driftline's disk has only 500MB free
              description: Once it is full, rows are refused. Free some space or enlarge the disk.
              runbook_url: https://dl.example/runbook#DriftlineDiskFull

  - name: a config that any replica rejects is told until it is mended
    interval: 1m
    input_series:
      - *a
      - {series: 'driftline_config_last_reload_successful{namespace="prod", job="ml", instance="a"}', values: 1x20}
      - {series: 'driftline_config_last_reload_successful{namespace="prod", job="ml", instance="b"}', values: 1 0x9 1x9}
    alert_rule_test:
      - {eval_time: 5m, alertname: DriftlineConfigRejected}
      - eval_time: 6m
        alertname: DriftlineConfigRejected
        exp_alerts:
          - exp_labels: {namespace: prod, job: ml, severity: warning}
            exp_annotations:
              summary: Driftline cannot use its changed config file
              description: The old config is still running, but a restart would fail. Run driftline check-config on it.
              runbook_url: https://dl.example/runbook#DriftlineConfigRejected
      - {eval_time: 11m, alertname: DriftlineConfigRejected}
