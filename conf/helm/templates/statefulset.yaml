{{- include "actions-cached.validate" . -}}
{{- $scheme := empty .Values.tls.existingSecret | ternary "HTTP" "HTTPS" -}}
# A StatefulSet stops a pod before it starts the next on that volume, as SQLite needs, and keeps
# each replica's local tier warm across restarts.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "actions-cached.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "actions-cached.name" . }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "actions-cached.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "actions-cached.selector" . | nindent 8 }}
        {{- if hasKey (.Values.serviceAccount.annotations | default dict) "azure.workload.identity/client-id" }}
        azure.workload.identity/use: "true"
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "actions-cached.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.timeoutSeconds 10 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "actions-cached.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise every start walks every payload.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: actions-cached
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            {{- include "actions-cached.environment" . | trim | nindent 12 }}
          {{- with .Values.existingSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          {{- end }}
          ports:
            - { name: http, containerPort: 3000 }
          # Neither path depends on the database or the store: their outage restarts no pod.
          startupProbe:
            httpGet: { path: /health, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /health, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: rules, mountPath: /rules, readOnly: true }
            {{- if .Values.storage.existingClaim }}
            - { name: store, mountPath: /store }
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - { name: tls, mountPath: /tls, readOnly: true }
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: rules
          configMap: { name: {{ include "actions-cached.name" . }} }
        {{- with .Values.storage.existingClaim }}
        - name: store
          persistentVolumeClaim: { claimName: {{ quote . }} }
        {{- end }}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.volume.size }}
