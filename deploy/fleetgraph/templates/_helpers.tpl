{{- define "fleetgraph.name" -}}
{{- $name := contains "fleetgraph" .Release.Name | ternary .Release.Name (printf "%s-fleetgraph" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the namespace, where releases of one name would collide. */}}
{{- define "fleetgraph.clusterName" -}}
{{ include "fleetgraph.name" . }}:{{ .Release.Namespace }}
{{- end -}}

{{- define "fleetgraph.selector" -}}
app.kubernetes.io/name: fleetgraph
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "fleetgraph.labels" -}}
{{ include "fleetgraph.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "fleetgraph.metadata" -}}
name: {{ include "fleetgraph.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "fleetgraph.labels" . | nindent 2 }}
{{- end -}}

{{- define "fleetgraph.subjects" -}}
- kind: ServiceAccount
  name: {{ include "fleetgraph.name" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "fleetgraph.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- if not $settings.auth -}}
{{- fail "settings.auth is required: give tokens or oidc, or --set settings.auth.anonymous=viewer to let anyone in the cluster read" -}}
{{- end -}}
{{- if regexMatch "://.*:.*@" .Values.redis.url -}}
{{- fail "redis.url would put its password in a ConfigMap: use redis.passwordSecret" -}}
{{- end -}}
{{- if .Values.redis.url -}}
{{- $redis := dict "url" .Values.redis.url -}}
{{- with .Values.redis.passwordSecret }}{{ if .name }}{{ $_ := set $redis "password_file" (printf "/secrets/%s/%s" .name .key) }}{{ end }}{{ end -}}
{{- with .Values.redis.caSecret }}{{ if .name }}{{ $_ := set $redis "cacert" (printf "/secrets/%s/%s" .name .key) }}{{ end }}{{ end -}}
{{- $settings = merge $settings (dict "redis" $redis) -}}
{{- end -}}
{{- if and $settings.writes (gt (int .Values.replicas) 1) (not $settings.redis) -}}
{{- fail "replicas that write share their locks through Redis: set redis.url, or replicas=1" -}}
{{- end -}}
{{- /* The delay keeps a stopping pod serving until its Service has stopped sending it requests. */ -}}
{{- $server := merge (dict) ($settings.server | default dict) -}}
{{- if not (hasKey $server "shutdown_delay") }}{{ $_ := set $server "shutdown_delay" "5s" }}{{ end -}}
{{- toYaml (set $settings "server" $server) -}}
{{- end -}}
