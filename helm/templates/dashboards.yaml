{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/grafana/*.json" }}
{{- $suffix := base $path | trimPrefix "driftline-" | trimSuffix ".json" | print "dashboard-" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "driftline.metadata" (merge (dict "root" $ "suffix" $suffix) $.Values.dashboards) }}
data: {{- ($.Files.Glob $path).AsConfig | nindent 2 }}
{{- else }}
{{- fail "files/grafana is a symbolic link into dashboards/: use a whole clone that has links, or `helm package` one" }}
{{- end }}
{{- end }}
