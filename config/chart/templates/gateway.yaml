apiVersion: v1
kind: ConfigMap
{{ include "sluice.metadata" . }}
data:
  gateway.yaml: | {{- include "sluice.config" . | nindent 4 }}
  suspends: {{ include "sluice.suspends" . | default "nothing" | quote }}
  {{- with (include "sluice.publicCa" . | fromJson).pem }}
  public-ca.crt: {{ quote . }}
  {{- end }}
---
{{- $service := .Values.service | default dict }}
{{- $type := $service.type | default "ClusterIP" }}
apiVersion: v1
kind: Service
{{ include "sluice.metadata" . }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $type }}
  {{- /* The API server refuses these for another type, and `--reuse-values` keeps them when the type changes. */}}
  {{- $keys := dict "NodePort" (list "externalTrafficPolicy") "LoadBalancer" (list "externalTrafficPolicy" "loadBalancerClass" "loadBalancerIP" "loadBalancerSourceRanges") }}
  {{- range $key := dig $type list $keys }}
  {{- with get $service $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector: {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - name: gateway
      port: {{ ternary 443 80 .Values.tls.enabled }}
      targetPort: gateway
      {{- if and $service.nodePort (ne $type "ClusterIP") }}
      nodePort: {{ $service.nodePort }}
      {{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "sluice.metadata" . }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "sluice.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # The config is read once, so a change must roll the Pods.
        checksum/config: {{ include "sluice.config" . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "sluice.fullname" . }}
      terminationGracePeriodSeconds: {{ add (ceil (.Values.config.drainSeconds | default 25)) 10 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sluice.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        {{- /* OpenShift assigns the IDs, and refuses a Pod that chooses its own. */}}
        {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
        runAsUser: 1000
        runAsGroup: 1000
        {{- end }}
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/sluice/config/gateway.yaml]
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - { name: gateway, containerPort: {{ include "sluice.listenPort" . }} }
            - { name: admin, containerPort: 9090 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
          # On a busy node, a start can take longer than the liveness probe allows.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/sluice/config, readOnly: true }
            {{- if .Values.tls.enabled }}
            - { name: tls, mountPath: /etc/sluice/tls, readOnly: true }
            {{- end }}
            {{- if include "sluice.tokenSecret" . }}
            - { name: token-keys, mountPath: /etc/sluice/token-keys, readOnly: true }
            {{- end }}
            {{- if include "sluice.previewSecret" . }}
            - { name: previews, mountPath: /etc/sluice/previews, readOnly: true }
            {{- end }}
            {{- if include "sluice.blockConfigMap" . }}
            - { name: block, mountPath: /etc/sluice/block, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - { name: config, configMap: { name: {{ include "sluice.fullname" . }} } }
        {{- if .Values.tls.enabled }}
        - { name: tls, secret: { secretName: {{ include "sluice.tlsSecret" . }} } }
        {{- end }}
        {{- with include "sluice.tokenSecret" . }}
        - { name: token-keys, secret: { secretName: {{ . | quote }} } }
        {{- end }}
        {{- with include "sluice.previewSecret" . }}
        - { name: previews, secret: { secretName: {{ . | quote }} } }
        {{- end }}
        {{- with include "sluice.blockConfigMap" . }}
        - { name: block, configMap: { name: {{ . | quote }}, optional: true } }
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "sluice.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "sluice.selector" . | nindent 6 }}
{{- with .Values.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "sluice.metadata" $ }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "sluice.fullname" $ }} }
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .targetCPUUtilizationPercentage }} }
{{- end }}
{{- end }}
