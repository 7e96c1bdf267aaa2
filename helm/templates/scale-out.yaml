{{- if .Values.config.storage }}
{{- if .Values.maintenance }}
{{- fail "maintenance is for the embedded store's volume; to stop these replicas, set replicas to 0" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "driftline.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "driftline.selector" . | nindent 6 }}
  template: {{- include "driftline.pod" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "driftline.metadata" (dict "root" .) }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "driftline.selector" . | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "driftline.metadata" (dict "root" .) }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "driftline.name" . }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.targetCPUUtilization }}}
{{- end }}
{{- end }}
