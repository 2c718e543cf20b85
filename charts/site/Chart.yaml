apiVersion: v2
name: coxveil-site
description: A Coxveil site, which serves one data set to any number of studies
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
annotations:
  coxveil/role: site
dependencies:
  - {name: coxveil-common, version: 0.2.0, repository: "file://../common"}
