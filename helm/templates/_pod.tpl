{{/* The Pod of both modes. */}}
{{- define "driftline.pod" -}}
{{- $storage := .Values.config.storage -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- if $storage -}}
{{- /* The one part of the config that a reload cannot apply. */ -}}
{{- $_ := set $annotations "checksum/storage" (toJson $storage | sha256sum) -}}
{{- end -}}
metadata:
  labels: {{- merge (include "driftline.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # A Service named driftline would set DRIFTLINE_PORT.
  enableServiceLinks: false
  # Requests get 20 seconds to end, and messages a few more. `sleep` has nothing to finish, and ignores SIGTERM.
  terminationGracePeriodSeconds: {{ ternary 1 40 .Values.maintenance }}
  securityContext: {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- range $key := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $.Values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- if $storage }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "driftline.selector" . | nindent 10 }}
  {{- end }}
  containers:
    - name: driftline
      image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources: {{- toYaml .Values.resources | nindent 8 }}
      ports:
        - {name: http, containerPort: 8470}
      env:
        {{- range $name, $_ := .Values.tokens }}
        - name: {{ include "driftline.tokenVariable" $name }}
          valueFrom:
            secretKeyRef: {name: {{ include "driftline.tokenSecret" $ | quote }}, key: {{ quote $name }}}
        {{- end }}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.envFrom }}
      envFrom: {{- toYaml . | nindent 8 }}
      {{- end }}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- if .Values.maintenance }}
      command: [sleep, infinity]
      {{- else }}
      # Ten minutes, since a start after an upgrade migrates the stores.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 300
      # Not /readyz: a restart does not bring a store back.
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 10
        failureThreshold: 6
      {{- if $storage }}
      # Requests keep coming until every node has heard that this replica is leaving.
      lifecycle:
        preStop:
          exec: {command: [sleep, "5"]}
      {{- end }}
      {{- end }}
      volumeMounts:
        # Without subPath, which would keep changes from reaching the Pod.
        - {name: config, mountPath: /etc/driftline, readOnly: true}
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        {{- with .Values.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      secret: {secretName: {{ include "driftline.name" . }}-config}
    - {name: tmp, emptyDir: {}}
    {{- if $storage }}
    - {name: data, emptyDir: {}}
    {{- else if .Values.persistence.existingClaim }}
    - name: data
      persistentVolumeClaim: {claimName: {{ quote .Values.persistence.existingClaim }}}
    {{- end }}
    {{- with .Values.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
