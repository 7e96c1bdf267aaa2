# Forwards Driftline's alerts, and watches Driftline itself. Needs Prometheus 2.42 or later.
# One job is one installation, whatever its name and however many replicas it has.
# Every alert keeps `namespace`, where the scrape has one, since an AlertmanagerConfig routes only its own namespace.
groups:
  - name: driftline
    rules:
      # When a replica last answered, and its address for links. Remembered for a day.
      - record: job:driftline_scraped:time
        expr: |
          topk by (job) (1, max by (namespace, job, url) (timestamp(driftline_build_info)))
          or on (job) (job:driftline_scraped:time > time() - 86400)

      # A failed scrape ends every series at once, which would look like recovery. So while no replica answers, this
      # repeats its own last result.
      - record: job:driftline_alert_info:held
        expr: |
          group by (namespace, job, model, check, subject, labels, severity, owner, summary, cause, url) (
            driftline_alert_info{silenced="false"}
          )
          or (
            job:driftline_alert_info:held
            and on (job) job:driftline_scraped:time
            unless on (job) driftline_build_info
          )

      # No `for`: Driftline has already weighed the evidence.
      - alert: DriftlineAlert
        # One of each, since replicas are scraped at different moments and may differ in their wording.
        expr: |
          topk by (namespace, model, check, subject, labels, owner) (
            1, job:driftline_alert_info:held{severity="critical"}
          )
        # An empty label is dropped. Left in, each new wording would be a new alert.
        labels: {job: "", summary: "", cause: "", url: ""}
        annotations:
          summary: "{{ with $labels.model }}{{ . }}: {{ end }}{{ $labels.summary }}"
          description: "{{ with $labels.cause }}Likeliest cause: {{ . }}\n{{ end }}{{ $labels.url }}"
          runbook_url: '{{ reReplaceAll "/alerts/[^/]*$" "" $labels.url }}/runbook#{{ $labels.check }}'

      # Under a name of its own: common inhibit rules let a critical alert mute every warning that has the same name.
      - alert: DriftlineWarning
        expr: |
          topk by (namespace, model, check, subject, labels, owner) (
            1, job:driftline_alert_info:held{severity="warning"}
          )
        labels: {job: "", summary: "", cause: "", url: ""}
        annotations:
          summary: "{{ with $labels.model }}{{ . }}: {{ end }}{{ $labels.summary }}"
          description: "{{ with $labels.cause }}Likeliest cause: {{ . }}\n{{ end }}{{ $labels.url }}"
          runbook_url: '{{ reReplaceAll "/alerts/[^/]*$" "" $labels.url }}/runbook#{{ $labels.check }}'

      # Not by `up`, which vanishes with its target, and is 1 for anything else that answers at that address.
      - alert: DriftlineDown
        expr: |
          group by (namespace, job) (job:driftline_scraped:time unless on (job) driftline_build_info)
          or on () absent(driftline_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Driftline is down, so models are not being watched
          # Driftline serves the runbook, so this alert carries its own steps, and links to Prometheus.
          description: >-
            Read the scrape error on Prometheus's targets page. Connection refused: start Driftline and read its log.
            401 or 403: Prometheus needs a read token. 503: the state store cannot be read, so check the disk,
            or PostgreSQL.
          runbook_url: "{{ $externalURL }}/targets"

      # A crash loop resets the clocks of both its neighbours here.
      - alert: DriftlineRestarting
        expr: max by (namespace, job) (changes(driftline_start_timestamp_seconds[30m])) >= 4
        labels: {severity: critical}
        annotations:
          summary: Driftline has restarted {{ $value }} times in half an hour
          description: Read the end of its last log, and see whether it was killed for memory or by a probe.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineRestarting'

      - alert: DriftlineEvaluationStalled
        expr: min by (namespace, job) (driftline_evaluation_lag_seconds) > 900
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: Driftline has finished no evaluation for {{ $value | humanizeDuration }}
          description: No alert can fire or resolve. Unless it is working through history, restart it.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineEvaluationStalled'

      - alert: DriftlineEvaluationFailing
        expr: max by (namespace, job, model, kpi) (driftline_evaluation_failing) == 1
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Driftline cannot evaluate {{ $labels.model }}{{ $labels.kpi }}
          description: Some or all of its checks are not running. Driftline's log has the traceback.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineEvaluationFailing'

      - alert: DriftlineOutboxStuck
        expr: time() - min by (namespace, job, destination) (driftline_outbox_oldest_timestamp_seconds) > 900
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: A message to {{ $labels.destination }} has waited {{ $value | humanizeDuration }}
          description: People there are not hearing of alerts. GET /v1/deliveries has the last error.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineOutboxStuck'

      - alert: DriftlineMessageLost
        expr: sum by (namespace, job, destination) (increase(driftline_delivery_attempts_total{outcome="given_up"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Driftline gave up on a message to {{ $labels.destination }}
          description: Someone may have missed an alert. GET /v1/deliveries has the message and the error.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineMessageLost'

      - alert: DriftlineRowsRefused
        expr: |
          sum by (namespace, job, model, kind) (increase(driftline_rows_total{outcome="refused"}[1h]))
          / sum by (namespace, job, model, kind) (increase(driftline_rows_total[1h]))
          > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Driftline refused {{ $value | humanizePercentage }} of the last hour's
            {{ $labels.kind }}{{ with $labels.model }} for {{ . }}{{ end }}
          description: The answer that the sender gets names each row, field and reason.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineRowsRefused'

      - alert: DriftlineRequestsRefused
        expr: sum by (namespace, job, status) (rate(driftline_requests_refused_total[5m])) > 0
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Driftline keeps answering {{ $labels.status }} to requests that carry rows
          description: A sender that does not retry is losing them. The answer that it gets says why.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineRequestsRefused'

      - alert: DriftlineDiskFilling
        expr: |
          min by (namespace, job) (
            driftline_disk_free_bytes < 0.25 * driftline_disk_size_bytes
            and predict_linear(driftline_disk_free_bytes[6h], 2 * 86400) < 0
          )
        for: 1h
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: Driftline's disk will be full within two days; {{ $value | humanize }}B is free
          description: Enlarge the disk, or set retention.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineDiskFilling'

      - alert: DriftlineDiskFull
        expr: min by (namespace, job) (driftline_disk_free_bytes < 0.05 * driftline_disk_size_bytes) < 2e9
        for: 5m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: Driftline's disk has only {{ $value | humanize }}B free
          description: Once it is full, rows are refused. Free some space or enlarge the disk.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineDiskFull'

      - alert: DriftlineConfigRejected
        expr: min by (namespace, job) (driftline_config_last_reload_successful) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Driftline cannot use its changed config file
          description: The old config is still running, but a restart would fail. Run driftline check-config on it.
          runbook_url: '{{ printf "job:driftline_scraped:time{job=%q}" $labels.job | query | first | label "url" }}/runbook#DriftlineConfigRejected'
