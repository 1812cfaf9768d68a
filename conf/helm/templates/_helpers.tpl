{{/* A StatefulSet's name has 52 characters at most. */}}
{{- define "actions-cached.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "actions-cached.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "actions-cached.metadata" -}}
name: {{ include "actions-cached.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "actions-cached.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* A scalar or a list as a setting's text. Helm reads numbers as floats, and prints 1e+08. */}}
{{- define "actions-cached.text" -}}
{{- $texts := list -}}
{{- range kindIs "slice" . | ternary . (list .) -}}
  {{- $texts = append $texts (kindIs "string" . | ternary . (toJson .)) -}}
{{- end -}}
{{- join "," $texts -}}
{{- end -}}

{{- define "actions-cached.localTierBytes" -}}
{{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]+" .size -}}
{{- mulf (trimSuffix $unit .size) (get $units $unit) .localTierPercent 0.01 | int64 -}}
{{- end -}}

{{- define "actions-cached.validate" -}}
{{- if not (or .Values.allowedRepositories (.Values.rules | default dict).allow) -}}
  {{- fail "set allowedRepositories, such as {my-org/*}: GitHub signs tokens for every repository there is. For Forgejo or Gitea alone, set it to none" -}}
{{- end -}}
{{- $bucket := ne .Values.storage.driver "filesystem" -}}
{{- if ne $bucket (not (empty .Values.storage.bucket)) -}}
  {{- fail "storage.bucket and storage.driver=s3, gcs or azblob go together" -}}
{{- end -}}
{{- if and $bucket .Values.storage.existingClaim -}}
  {{- fail "storage.existingClaim is for storage.driver=filesystem" -}}
{{- end -}}
{{- if gt (int .Values.replicas) 1 -}}
  {{- if eq .Values.database.driver "sqlite" -}}
    {{- fail "SQLite serves one replica: set database.driver=postgres, or replicas=1" -}}
  {{- end -}}
  {{- if not (or $bucket .Values.storage.existingClaim) -}}
    {{- fail "replicas must share one store: set a bucket, or storage.existingClaim" -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The container's `env` list. */}}
{{- define "actions-cached.environment" -}}
{{- $settings := dict
      "PORT" 3000
      "ALLOWED_REPOSITORIES" .Values.allowedRepositories
      "RULES_FILE" "/rules/rules.yaml"
      "DB_DRIVER" .Values.database.driver
      "STORAGE_DRIVER" .Values.storage.driver
      "SHUTDOWN_DELAY_SECONDS" .Values.shutdown.delaySeconds
      "SHUTDOWN_TIMEOUT_SECONDS" .Values.shutdown.timeoutSeconds -}}
{{- with .Values.apiBaseUrl -}}
  {{- $_ := set $settings "API_BASE_URL" . -}}
{{- end -}}
{{- with .Values.storage.bucket -}}
  {{- $names := dict "s3" "STORAGE_S3_BUCKET" "gcs" "STORAGE_GCS_BUCKET" "azblob" "STORAGE_AZBLOB_CONTAINER" -}}
  {{- $_ := set $settings (get $names $.Values.storage.driver) . -}}
  {{- $_ := set $settings "LOCAL_CACHE_MAX_SIZE_BYTES" (include "actions-cached.localTierBytes" $.Values.volume) -}}
{{- end -}}
{{- if .Values.storage.existingClaim -}}
  {{- $_ := set $settings "STORAGE_FILESYSTEM_PATH" "/store" -}}
{{- end -}}
{{- if .Values.tls.existingSecret -}}
  {{- $_ := set $settings "TLS_CERT_FILE" "/tls/tls.crt" -}}
  {{- $_ := set $settings "TLS_KEY_FILE" "/tls/tls.key" -}}
{{- end -}}
{{- range $name, $value := .Values.settings -}}
  {{- if hasKey $settings $name -}}
    {{- fail (printf "settings.%s: the chart sets this from its other values" $name) -}}
  {{- end -}}
  {{- if not (kindIs "invalid" $value) -}}
    {{- $_ := set $settings $name $value -}}
  {{- end -}}
{{- end -}}
{{- range $name, $value := $settings }}
- name: {{ $name | quote }}
  value: {{ include "actions-cached.text" $value | quote }}
{{- end -}}
{{- end -}}
