{{/* At most 52 characters, because a StatefulSet adds 11 to make a label of it. */}}
{{- define "driftline.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-driftline") (contains "driftline" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "driftline.selector" -}}
app.kubernetes.io/name: driftline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes `root`, and perhaps a `suffix` for the name, `labels` and `annotations`. */}}
{{- define "driftline.metadata" -}}
{{- $labels := include "driftline.selector" .root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" .root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" .root.Release.Service -}}
metadata:
  name: {{ include "driftline.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge $labels (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "driftline.tokenSecret" -}}
{{- .Values.existingSecret | default (print (include "driftline.name" .) "-tokens") -}}
{{- end }}

{{- define "driftline.tokenVariable" -}}
DRIFTLINE_TOKEN_{{ . | upper | replace "-" "_" }}
{{- end }}

{{/* Left to itself, Driftline would link to its Pod's name. Without an Ingress, people come by port-forward. */}}
{{- define "driftline.url" -}}
{{- if .Values.config.external_url -}}
{{ .Values.config.external_url }}
{{- else if .Values.ingress.enabled -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else -}}
http://localhost:8470
{{- end -}}
{{- end }}
