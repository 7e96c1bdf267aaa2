{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "driftline.tokenSecret" .)).data | default dict -}}
# Like the volume, it outlives the release, so senders need no new tokens after a reinstall.
apiVersion: v1
kind: Secret
{{ include "driftline.metadata" (dict "root" . "suffix" "tokens" "annotations" (dict "helm.sh/resource-policy" "keep")) }}
data:
  {{- range $name, $_ := .Values.tokens }}
  {{ quote $name }}: {{ get $kept $name | default (print "dl_" (randAlphaNum 48) | b64enc) }}
  {{- end }}
{{- end }}
