apiVersion: v2
name: fleetgraph
description: One GraphQL endpoint over the control planes of a GPU fleet on Kubernetes.
type: application
version: 0.1.0
appVersion: 0.1.0
