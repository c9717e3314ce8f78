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
{{- $redis := dict -}}
{{- with .Values.redis.url }}{{ $_ := set $redis "url" . }}{{ end -}}
{{- with .Values.redis.sentinel | default ($settings.redis).sentinel }}{{ $_ := set $redis "sentinel" (deepCopy .) }}{{ end -}}
{{- if and $redis.sentinel (or $redis.url ($settings.redis).url) -}}
{{- fail "give redis.url or redis.sentinel, not both" -}}
{{- end -}}
{{- if (.Values.redis.sentinel).password -}}
{{- fail "redis.sentinel.password would go into a ConfigMap: use redis.sentinelPasswordSecret" -}}
{{- end -}}
{{- if $redis -}}
{{- with .Values.redis.sentinelPasswordSecret }}{{ if and .name $redis.sentinel }}{{ $_ := set $redis.sentinel "password_file" (printf "/secrets/%s/%s" .name (.key | default "password")) }}{{ end }}{{ end -}}
{{- with .Values.redis.passwordSecret }}{{ if .name }}{{ $_ := set $redis "password_file" (printf "/secrets/%s/%s" .name .key) }}{{ end }}{{ end -}}
{{- with .Values.redis.caSecret }}{{ if .name }}{{ $_ := set $redis "cacert" (printf "/secrets/%s/%s" .name .key) }}{{ end }}{{ end -}}
{{- $settings = merge $settings (dict "redis" $redis) -}}
{{- end -}}
{{- /* The delay keeps a stopping pod serving until its Service has stopped sending it requests. */ -}}
{{- $server := merge (dict) ($settings.server | default dict) -}}
{{- if not (hasKey $server "shutdown_delay") }}{{ $_ := set $server "shutdown_delay" "5s" }}{{ end -}}
{{- toYaml (set $settings "server" $server) -}}
{{- end -}}
