# It is there even with no rules, so that adding the first restarts no pod.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "actions-cached.metadata" . | nindent 2 }}
data:
  rules.yaml: |
    {{- toYaml (.Values.rules | default dict) | nindent 4 }}
