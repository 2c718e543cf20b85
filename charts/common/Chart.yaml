apiVersion: v2
name: coxveil-common
description: The templates, alert rules and dashboards that Coxveil's charts share
type: library
version: 0.2.0
