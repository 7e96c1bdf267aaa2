{{- if .Values.serviceMonitor.enabled }}
{{- $token := get .Values.tokens .Values.serviceMonitor.token | default dict }}
{{- if or (not $token) (eq (toString $token.role) "ingest") }}
{{- fail "serviceMonitor.token must name one of `tokens` that may read" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "driftline.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "driftline.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ include "driftline.tokenSecret" . | quote }}, key: {{ quote .Values.serviceMonitor.token }}}
      # Rules and dashboards take one job for one installation, and two namespaces may use the same name.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ .Release.Namespace }}/{{ include "driftline.name" . }}}
{{- end }}
