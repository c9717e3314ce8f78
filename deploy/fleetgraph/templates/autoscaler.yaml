{{- if include "fleetgraph.autoscales" . -}}
{{- $scaling := .Values.autoscaling -}}
{{- $min := int ($scaling.minReplicas | default 2) -}}
{{- $max := int (required "autoscaling.maxReplicas is required" $scaling.maxReplicas) -}}
{{- if gt $min $max -}}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- end -}}
{{- if not (or ((.Values.resources).requests).cpu ((.Values.resources).limits).cpu) -}}
{{- fail "autoscaling measures CPU against resources.requests.cpu: set that" -}}
{{- end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "fleetgraph.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "fleetgraph.name" . }}}
  minReplicas: {{ $min }}
  maxReplicas: {{ $max }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.targetCPUUtilizationPercentage | default 120 }}}
  {{- with $scaling.behavior }}
  behavior: {{ toJson . }}
  {{- end }}
{{- end -}}
