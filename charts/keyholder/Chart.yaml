apiVersion: v2
name: coxveil-keyholder
description: A Coxveil key holder
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
annotations:
  coxveil/role: keyholder
dependencies:
  - {name: coxveil-common, version: 0.2.0, repository: "file://../common"}
