apiVersion: v2
name: coxveil-aggregator
description: A Coxveil aggregator, with or without its RabbitMQ broker
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
annotations:
  coxveil/role: aggregator
dependencies:
  - {name: coxveil-common, version: 0.2.0, repository: "file://../common"}
