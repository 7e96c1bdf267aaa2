{{- if not .Values.config.storage }}
{{- if or (gt (int .Values.replicas) 1) .Values.autoscaling.enabled }}
{{- fail "the embedded store serves one replica; for more, or for autoscaling, set config.storage.events and config.storage.state" }}
{{- end }}
# Unlike a Deployment, it never starts a Pod while the last one is still stopping.
apiVersion: apps/v1
kind: StatefulSet
{{ include "driftline.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "driftline.name" . }}
  # Under the default policy, a Pod that never becomes ready blocks the upgrade that would mend it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "driftline.selector" . | nindent 6 }}
  template: {{- include "driftline.pod" . | nindent 4 }}
  {{- if not .Values.persistence.existingClaim }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [{{ .Values.persistence.accessMode }}]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
  {{- end }}
{{- end }}
