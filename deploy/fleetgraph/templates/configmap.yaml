apiVersion: v1
kind: ConfigMap
metadata: {{- include "fleetgraph.metadata" . | nindent 2 }}
data:
  fleetgraph.yaml: | {{- include "fleetgraph.settings" . | nindent 4 }}
