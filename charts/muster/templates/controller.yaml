{{- $image := .Values.image }}
{{- $repository := required "set image.repository: there is no published image, and docs/tasks/administrators/install.md says how to build one" $image.repository }}
{{- $tag := ternary (int64 $image.tag) $image.tag (kindIs "float64" $image.tag) | default .Chart.AppVersion }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "muster.metadata" (list . "muster" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "muster.podLabels" . | nindent 6 }}
  strategy:
    {{- if .Values.leaderElection }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "muster.podLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster
      containers:
        - name: muster
          image: {{ print $repository (ternary (print ":" $tag) (print "@" $image.digest) (empty $image.digest)) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - controller
            {{- include "muster.flags" . | trim | nindent 12 }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.podLabels" . | nindent 14 }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "muster.metadata" (list . "muster" .Release.Namespace) }}
spec:
  selector:
    {{- include "muster.podLabels" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "muster.metadata" (list . "muster" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "muster.podLabels" . | nindent 6 }}
{{- end }}
