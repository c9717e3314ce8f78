apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "fleetgraph.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "fleetgraph.selector" . | nindent 6 }}
