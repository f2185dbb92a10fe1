# One image runs the operator, the readers and the loaders. Build it from the Dockerfile.
image:
  repository: syncline
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# Names of Secrets, which must exist in the operator's namespace and in each pipeline's.
imagePullSecrets: []

# The namespaces whose pipelines are served. Empty means all, under a ClusterRole.
watchNamespaces: []

# Tells this cluster's pipelines from others of the same namespace and name on one Kafka, so each cluster needs its own.
# The default is the uid of kube-system or, with watchNamespaces, of the operator's namespace. After a change, each
# pipeline waits for the approval of a move.
clusterName: ""

crds:
  # The CRD is a template, so `helm upgrade` upgrades it. Uninstalling keeps it.
  install: true

rbac:
  # Lets the built-in view, edit and admin roles use SyncPipelines. Only without watchNamespaces.
  aggregateToUserRoles: true

# One replica leads; the others stand by. Pipelines run on without any.
replicas: 1
resources:
  requests: {cpu: 20m, memory: 64Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# A filter such as `info` or `warn,syncline_operator=debug`.
logLevel: warn,syncline_operator=info

# For the operator's pods and the pipelines'. On OpenShift, set both to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532

# For pipelines that set no `pod.resources`.
pipelineDefaults:
  readerResources:
    requests: {cpu: 100m, memory: 128Mi}
  loaderResources:
    requests: {cpu: 50m, memory: 128Mi}

timings:
  # How often each pod's report is read.
  pollPeriod: 5s
  # The least time between status writes that change only rates, lag or wording.
  statusPeriod: 10s
  # How often the status of an idle pipeline is written.
  refreshPeriod: 5m
  # How long a running pod may give no report.
  unresponsiveAfter: 30s
  # How long a pipeline may be not ready, for a cause that could pass, before it is Stalled.
  stalledAfter: 5m
  # How long deleting a pipeline's topics may take, before they are left.
  cleanupDeadline: 5m
  # How long a dead leader is waited for.
  leaseDuration: 15s
  # How long loaders must be short of capacity before more are added.
  scaleUpWindow: 15s
  # How long fewer loaders must have been enough before some are removed.
  scaleDownWindow: 5m
  # How long after a step up was undone the next is tried; doubles each time, up to 8 times this.
  scaleRetryAfter: 30m

# These two need the Prometheus Operator's CRDs. `labels` is for your Prometheus's selectors.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  # A sink or source that is further behind than this for 10 minutes raises an alert.
  lagSeconds: 300
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
