apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "actions-cached.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
