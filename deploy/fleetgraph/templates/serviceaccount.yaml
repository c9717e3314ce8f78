apiVersion: v1
kind: ServiceAccount
metadata: {{- include "fleetgraph.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
