apiVersion: v1
kind: Service
metadata:
  {{- include "actions-cached.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "actions-cached.selector" . | nindent 4 }}
  ports:
    - name: {{ empty .Values.tls.existingSecret | ternary "http" "https" }}
      port: {{ .Values.service.port }}
      targetPort: http
