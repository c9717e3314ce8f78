{{- $secrets := concat .Values.secrets (list .Values.redis.passwordSecret.name .Values.redis.caSecret.name (.Values.redis.sentinelPasswordSecret).name) | compact | uniq -}}
{{- $replicas := include "fleetgraph.replicas" . -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "fleetgraph.metadata" . | nindent 2 }}
spec:
  {{- if not (include "fleetgraph.autoscales" .) }}
  replicas: {{ $replicas }}
  {{- end }}
  strategy:
    {{- if or (include "fleetgraph.writesUnlocked" .) (include "fleetgraph.wroteUnlocked" .) }}
    # With no lock, the old pod must be gone first. `maxSurge: 0` would not wait for that.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "fleetgraph.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fleetgraph.labels" . | nindent 8 }}
      annotations:
        # Settings are read at start, so a change to them must replace the pods.
        checksum/settings: {{ include "fleetgraph.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "fleetgraph.name" . }}
      # Their variables would begin with FLEETGRAPH_, like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "fleetgraph.selector" . | nindent 14 }}
      containers:
        - name: gateway
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/fleetgraph/fleetgraph.yaml, --host, 0.0.0.0, --port, "8000"]
          env: {{ toJson .Values.env }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/fleetgraph, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range $index, $name := $secrets }}
            - {name: secret-{{ $index }}, mountPath: /secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ include "fleetgraph.name" . }}}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- range $index, $name := $secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $name }}}}
        {{- end }}
