{{- if hasKey .Values.config "tokens" }}
{{- fail "list tokens under the chart's own `tokens`, not under `config`" }}
{{- end }}
{{- $tokens := list }}
{{- range $name, $token := .Values.tokens }}
{{- $value := printf "${%s}" (include "driftline.tokenVariable" $name) }}
{{- $tokens = append $tokens (merge (dict "name" $name "token" $value) $token) }}
{{- end }}
{{- $config := set (deepCopy .Values.config) "tokens" $tokens }}
{{- $_ := set $config "external_url" (include "driftline.url" .) -}}
# Not a ConfigMap, since the URL of a store or a destination is often a credential.
apiVersion: v1
kind: Secret
{{ include "driftline.metadata" (dict "root" . "suffix" "config") }}
stringData:
  driftline.yaml: | {{- toYaml $config | nindent 4 }}
