# One release is one key holder, in any number of studies.

# Required. The Secret that holds the key holder's home: `kubectl create secret generic NAME --from-file=HOME`.
existingSecret: ""

# HOST:PORT, to reach the broker by another address than the invitation's. HOST must be a name in the broker's
# certificate.
brokerAddress: ""

# The volume for the sub-keys, the sites' receipts and the decryption log.
persistence:
  # A claim of your own. Empty makes one, which `helm uninstall` keeps.
  existingClaim: ""
  # Empty takes the cluster's default. Choose block storage, encrypted at rest.
  storageClass: ""
  # The size of the claim that the chart makes.
  size: 2Gi

# Build it with `make images`, and push it to a registry that the cluster can reach.
image:
  # The registry and any path before the image's name. Empty takes global.imageRegistry.
  registry: ""
  # The image's name.
  repository: coxveil-keyholder
  # Empty takes the chart's appVersion.
  tag: ""
  # A digest, as sha256:..., which overrules the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

# Values that a parent chart shares with this one.
global:
  # The registry of every image that names none.
  imageRegistry: ""
  # Names of Secrets with a private registry's credentials.
  imagePullSecrets: []

# debug, info, warning or error. No level logs patient data.
logLevel: info

# The service's requests and limits.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}

# Lets the pod look up names and reach the broker, and nothing else. The cluster's network plugin must enforce it.
networkPolicy:
  # Whether to make the NetworkPolicy.
  enabled: true
  # The ports on which the broker may be reached.
  brokerPorts: [5671, 443]
  # The broker's addresses, as NetworkPolicy peers: [{ipBlock: {cidr: 192.0.2.7/32}}]. Empty allows any.
  brokerTo: []
  # The cluster's DNS, as NetworkPolicy peers. Empty allows the DNS pods in kube-system, and 169.254.20.10.
  dnsTo: []
  # Who may read the metrics, as NetworkPolicy peers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name:
  # monitoring}}}].
  metricsFrom: []

# Scraping by the Prometheus Operator.
serviceMonitor:
  # Whether to make the ServiceMonitor.
  enabled: false
  # Time between scrapes. The alerts assume a minute or less.
  interval: 30s
  # Labels by which your Prometheus selects it.
  labels: {}

# The alert rules. They cover every role, so enable them in one release for each Prometheus.
prometheusRule:
  # Whether to make the PrometheusRule.
  enabled: false
  # Labels by which your Prometheus selects it.
  labels: {}

# The dashboards, as a ConfigMap for Grafana's sidecar. Enable them in one release for each Grafana.
dashboards:
  # Whether to make the ConfigMap.
  enabled: false
  # Labels by which the sidecar selects it.
  labels: {grafana_dashboard: "1"}

# The name of the resources. Empty takes the release's.
fullnameOverride: ""

# The ids that the pods run under. Set each to null where the platform assigns them.
podSecurityContext:
  # Any id but root's.
  runAsUser: 10001
  # Any id but root's.
  runAsGroup: 10001
  # The group that is given the volumes and Secrets.
  fsGroup: 10001

# Coxveil's images are for x86-64 only.
nodeSelector: {kubernetes.io/arch: amd64}

# The pods' tolerations.
tolerations: []

# More variables for the party's containers. Keep a proxy's password in a Secret, as in
# [{name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: proxy, key: url}}}].
extraEnv: []

# More volumes for the party's pod.
extraVolumes: []

# Where the party's containers mount them: [{name: certificates, mountPath: /etc/certificates, readOnly: true}].
extraVolumeMounts: []

# More containers for the party's pod, as they are written. Give each its own securityContext.
extraContainers: []

# More labels for the service's pod.
podLabels: {}

# Annotations for the service's pod.
podAnnotations: {}
