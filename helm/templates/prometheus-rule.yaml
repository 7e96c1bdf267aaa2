{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/rules.yml" }}
{{- if not (contains "groups:" $rules) }}
{{- fail "files/rules.yml is a symbolic link into dashboards/: use a whole clone that has links, or `helm package` one" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "driftline.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec: {{- $rules | nindent 2 }}
{{- end }}
