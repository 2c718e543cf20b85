# One release serves all the studies of one data set. There is no value for replicas, since a second site with a
# ledger of its own would double the budget.

# Required. The Secret that holds the site's home, with its policy and all its studies: `kubectl create secret generic
# NAME --from-file=HOME`.
existingSecret: ""

# The patient file, mounted read-only in /data, where the policy must name it. Set one of the two sources.
# A site that reads a database keeps its password there instead, as in `password_file: /data/password`.
data:
  # A claim that holds the file.
  existingClaim: ""
  # The folder of that claim to mount. Empty mounts all of it.
  subPath: ""
  # A Secret that holds the file, if it is below 1 MiB.
  existingSecret: ""

# A site waits until its volume has a ledger, and never makes one by itself.
ledger:
  # Make a new ledger during `helm install`; upgrades ignore this. Give it once, with --set, for a data set that has
  # never had one. Kept in a values file, it would hide a lost ledger at the next installation.
  create: false

# A hospital that also holds keys can run its key holder in the same pod.
keyholder:
  # The Secret that holds the key holder's home. Empty runs none.
  existingSecret: ""

# The privacy officer's web pages, in a container of the site's pod that does not mount the patient data. They are served
# in plain HTTP by the Service NAME-console, on port 8470, so put your own Ingress with TLS before it.
console:
  # Whether to run it.
  enabled: false
  # Required when enabled. The address that officers open, as https://HOST.
  url: ""
  # Required when enabled. The OpenID provider's issuer.
  issuer: ""
  # Required when enabled. The console's id at the provider, where its redirect address is URL/sign-in/callback.
  clientId: ""
  # Required when enabled. The Secret whose key `client-secret` holds the console's secret at the provider.
  existingSecret: ""
  # The groups whose members may decide.
  approverGroups: []
  # The groups whose members may only look.
  viewerGroups: []
  # The ID token's claim that lists groups.
  groupsClaim: groups
  # What to ask the provider for.
  scope: openid profile email
  # How long a sign-in lasts.
  sessionMinutes: 30
  # Required under networkPolicy. Who may reach the console, such as your Ingress controller, as NetworkPolicy peers.
  from: []
  # Required under networkPolicy. The provider's addresses, as NetworkPolicy peers. The whole pod can reach them.
  providerTo: []
  # The provider's port.
  providerPort: 443

# HOST:PORT, to reach the broker by another address than the invitation's. HOST must be a name in the broker's
# certificate.
brokerAddress: ""

# The volume for the ledger.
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
  repository: coxveil-site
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

# The service's requests and limits. A site holds its whole file in memory.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 4Gi}

# Lets the pod look up names and reach the broker, and nothing else. The cluster's network plugin must enforce it.
networkPolicy:
  # Whether to make the NetworkPolicy.
  enabled: true
  # The ports on which the broker may be reached.
  brokerPorts: [5671, 443]
  # Required when enabled. The broker's addresses, as NetworkPolicy peers: [{ipBlock: {cidr: 192.0.2.7/32}}].
  brokerTo: []
  # The cluster's DNS, as NetworkPolicy peers. Empty allows the DNS pods in kube-system, and 169.254.20.10.
  dnsTo: []
  # The database that the policy's `data` names, as NetworkPolicy peers. Empty allows none.
  databaseTo: []
  # The port of that database.
  databasePort: 5432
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
