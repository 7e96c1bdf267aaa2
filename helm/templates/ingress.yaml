{{- if .Values.ingress.enabled }}
{{- if not .Values.ingress.host }}
{{- fail "an Ingress needs ingress.host" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "driftline.metadata" (dict "root" . "annotations" .Values.ingress.annotations) }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $.Values.ingress.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "driftline.name" . }}, port: {name: http}}
{{- end }}
