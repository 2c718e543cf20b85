# The names below are those that the enrolment Job gives its Secrets, so a namespace holds one demo.

# Each site's ε, fixed at the first installation.
budget: 8

# Whether the third key holder verifies every job, fixed at the first installation.
verifier: false

# Values that a parent chart shares with this one.
global:
  # The registry of every image that names none.
  imageRegistry: ""
  # Names of Secrets with a private registry's credentials.
  imagePullSecrets: []

# The image of the enrolment Job and the analyst's pod.
image:
  # The registry and any path before the image's name. Empty takes global.imageRegistry.
  registry: ""
  # The image's name.
  repository: coxveil-cli
  # Empty takes the chart's appVersion.
  tag: ""
  # A digest, as sha256:..., which overrules the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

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

# Values of the aggregator chart.
aggregator:
  fullnameOverride: demo-aggregator
  existingSecret: demo-aggregator
  broker: {existingSecret: demo-broker}

# Values of the site chart.
abc:
  fullnameOverride: demo-abc
  existingSecret: demo-abc
  data: {existingSecret: demo-abc-data}
  ledger: {create: true}
  networkPolicy: &toTheBroker
    brokerTo: [{podSelector: {matchLabels: {app.kubernetes.io/name: coxveil-broker}}}]

# Values of the site chart.
gcb:
  fullnameOverride: demo-gcb
  existingSecret: demo-gcb
  data: {existingSecret: demo-gcb-data}
  ledger: {create: true}
  networkPolicy: *toTheBroker

# Values of the site chart.
type-iii:
  fullnameOverride: demo-type-iii
  existingSecret: demo-type-iii
  data: {existingSecret: demo-type-iii-data}
  ledger: {create: true}
  networkPolicy: *toTheBroker

# Values of the keyholder chart.
keyholder-1:
  fullnameOverride: demo-keyholder-1
  existingSecret: demo-keyholder-1

# Values of the keyholder chart.
keyholder-2:
  fullnameOverride: demo-keyholder-2
  existingSecret: demo-keyholder-2

# Values of the keyholder chart.
keyholder-3:
  fullnameOverride: demo-keyholder-3
  existingSecret: demo-keyholder-3
