apiVersion: v2
name: coxveil-demo
description: A whole Coxveil federation on the public lymphoma example, in one namespace. Not for patient data
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
dependencies:
  - {name: coxveil-common, version: 0.2.0, repository: "file://../common"}
  - {name: coxveil-aggregator, alias: aggregator, version: 0.2.0, repository: "file://../aggregator"}
  - {name: coxveil-site, alias: abc, version: 0.2.0, repository: "file://../site"}
  - {name: coxveil-site, alias: gcb, version: 0.2.0, repository: "file://../site"}
  - {name: coxveil-site, alias: type-iii, version: 0.2.0, repository: "file://../site"}
  - {name: coxveil-keyholder, alias: keyholder-1, version: 0.2.0, repository: "file://../keyholder"}
  - {name: coxveil-keyholder, alias: keyholder-2, version: 0.2.0, repository: "file://../keyholder"}
  - {name: coxveil-keyholder, alias: keyholder-3, version: 0.2.0, repository: "file://../keyholder"}
