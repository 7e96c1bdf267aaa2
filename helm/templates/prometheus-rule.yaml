{{- if .Values.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/rules.yml" }}
{{- if not (contains "groups:" $rules) }}
{{- fail "files/rules.yml is a symbolic link into dashboards/: use a whole clone that has links, or `helm package` one" }}
{{- end }}
{{- $spec := fromYaml $rules }}
{{- /* A Driftline that was never scraped has no series to take a namespace from. */}}
{{- $namespace := dict "namespace" (printf "{{ or $labels.namespace %q }}" .Release.Namespace) }}
{{- range $group := $spec.groups }}
{{- range $rule := $group.rules }}
{{- if $rule.alert }}
{{- $labels := $rule.labels }}
{{- range $name, $value := merge (deepCopy $.Values.prometheusRule.alertLabels) $namespace }}
{{- $_ := set $labels $name $value }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "driftline.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
