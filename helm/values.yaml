image:
  # No image is published: build the Dockerfile, and push it where the cluster can pull it.
  repository: driftline
  tag: ""  # The chart's appVersion by default. TAG@sha256:DIGEST pins it.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# Driftline's config file, without `tokens`. Changes apply without a restart. ${NAME} reads `env` and `envFrom`.
# With `storage`, Driftline is a Deployment of stateless replicas. Without, it is one Pod on one volume.
config: {}
#  timezone: America/New_York
#  notify:
#    - {type: slack, url: "${SLACK_URL}"}
#  storage: {events: "${CLICKHOUSE_URL}", state: "${POSTGRESQL_URL}"}

env: []
envFrom: []
#  - secretRef: {name: driftline-env}

# By name, each with a `role` and perhaps `models`. `null` removes one of these three.
tokens:
  admin: {role: admin}
  ingest: {role: ingest}
  prometheus: {role: read}
# A Secret of your own, with a key for each name above. Without it, the chart makes the tokens once and keeps them.
# Argo CD and `helm template` cannot see the cluster, so they need this, or every render makes new tokens.
existingSecret: ""

# More than one needs `config.storage`.
replicas: 1

# Runs the Pod with its volume but without the service, for `driftline restore`. Not with `config.storage`.
maintenance: false

# Without `config.storage`. Kubernetes lets none of these change after the install.
persistence:
  size: 20Gi
  storageClass: ""  # The cluster's default. Use a disk, not a network file system: the stores rely on file locks.
  accessMode: ReadWriteOnce
  existingClaim: ""

# With `config.storage`.
disruptionBudget:
  maxUnavailable: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  targetCPUUtilization: 70  # Per cent of the request.

# No CPU limit, since a throttled process misses its probes.
resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 4Gi}

service:
  type: ClusterIP
  port: 8470
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  # Let through bodies of 64 MiB. For ingress-nginx: {nginx.ingress.kubernetes.io/proxy-body-size: 64m}
  annotations: {}

networkPolicy:
  enabled: false
  # Who may connect: this namespace. Add those of your senders, your ingress controller and Prometheus.
  from:
    - podSelector: {}
  # Egress rules; with none, it may connect anywhere. It needs DNS, its stores, its destinations and its heartbeat.
  egress: []

# These two need the Prometheus Operator. kube-prometheus-stack selects by `labels: {release: ITS_RELEASE_NAME}`.
serviceMonitor:
  enabled: false
  token: prometheus
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false  # The rules cover every installation that a Prometheus scrapes, so enable them in one.
  labels: {}
  alertLabels: {}  # Added to every alert, for routing: {team: ml}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# Where the cluster assigns ids, as OpenShift does, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
serviceAccountName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# For a store's CA certificate, say.
volumes: []
volumeMounts: []
