{{/* Each gives "true" or nothing. `helm upgrade --reuse-values` may leave newer values unset. */}}

{{- define "fleetgraph.autoscales" -}}
{{- if (.Values.autoscaling).enabled }}true{{ end -}}
{{- end -}}

{{/* Whether pods with these `settings` and `env` may write with no Redis. Variables override the file. */}}
{{- define "fleetgraph.isUnlocked" -}}
{{- $writes := .settings.writes -}}
{{- $redis := .settings.redis -}}
{{- range .env -}}
{{- $name := upper (toString .name) -}}
{{- $value := kindIs "invalid" .value | ternary "" (toString .value) | trim | lower -}}
{{- if and (hasPrefix "FLEETGRAPH_" (toString .name)) (or $value .valueFrom) -}}
{{- if eq $name "FLEETGRAPH_WRITES" -}}
{{- $writes = not (has $value (list "0" "f" "false" "n" "no" "off")) -}}
{{- else if regexMatch "^FLEETGRAPH_REDIS(__|$)" $name -}}
{{- $source := (.valueFrom).secretKeyRef | default (.valueFrom).configMapKeyRef -}}
{{- $redis = or $redis (not ($source).optional) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if and $writes (not $redis) }}true{{ end -}}
{{- end -}}

{{- define "fleetgraph.writesUnlocked" -}}
{{- include "fleetgraph.isUnlocked" (dict "settings" (include "fleetgraph.settings" . | fromYaml) "env" .Values.env) -}}
{{- end -}}

{{/* The same of the pods that an upgrade replaces, which would not see the new ones' locks. */}}
{{- define "fleetgraph.wroteUnlocked" -}}
{{- $name := include "fleetgraph.name" . -}}
{{- $deployment := lookup "apps/v1" "Deployment" .Release.Namespace $name -}}
{{- $file := dig "data" "fleetgraph.yaml" "" (lookup "v1" "ConfigMap" .Release.Namespace $name) -}}
{{- if and $deployment $file -}}
{{- include "fleetgraph.isUnlocked" (dict "settings" (fromYaml $file) "env" (first $deployment.spec.template.spec.containers).env) -}}
{{- end -}}
{{- end -}}

{{/* Where only `env` turns writes on, the chart cannot always read it, so it runs one replica and does not refuse. */}}
{{- define "fleetgraph.replicas" -}}
{{- if not (include "fleetgraph.writesUnlocked" .) -}}
{{- int .Values.replicas -}}
{{- else if include "fleetgraph.autoscales" . -}}
{{- fail "replicas that write share their locks through Redis: set redis.url or redis.sentinel, or turn autoscaling off" -}}
{{- else if and .Values.settings.writes (gt (int .Values.replicas) 1) -}}
{{- fail "replicas that write share their locks through Redis: set redis.url, or replicas=1" -}}
{{- else -}}
{{- min 1 (int .Values.replicas) -}}
{{- end -}}
{{- end -}}
