# Who may use the cache: owner/*, owner/name, a repository id, CLAIM=VALUE, * or none.
# Required, unless rules.allow says it. For Forgejo or Gitea alone, write [none], and put
# RUNNER_CACHE_SECRET in one of existingSecrets.
allowedRepositories: []

# The rules file: allow, repositories and retention. A change restarts no pod.
rules: {}

image:
  # Where you pushed the image built from docker/Dockerfile.
  repository: actions-cached
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs Postgres, and a bucket or storage.existingClaim.
replicas: 1

# API_BASE_URL. Empty means that URLs point wherever the client reached the server.
apiBaseUrl: ""

database:
  # sqlite, or postgres with DB_POSTGRES_URL in one of existingSecrets.
  driver: sqlite

storage:
  # filesystem, s3, gcs or azblob.
  driver: filesystem
  # The bucket, or for azblob the container.
  bucket: ""
  # For filesystem: a ReadWriteMany claim that all replicas share. Empty means `volume`.
  existingClaim: ""

# Each replica's own volume. It holds SQLite and a filesystem store, or a bucket's local tier.
volume:
  size: 50Gi
  storageClass: ""
  # With a bucket, the local tier's share. The rest is for uploads on their way to the bucket.
  localTierPercent: 70

# Secrets whose keys are settings: DB_POSTGRES_URL, VALKEY_URL, MANAGEMENT_API_KEY, AWS_*,
# STORAGE_AZBLOB_CONNECTION_STRING, RUNNER_CACHE_SECRET.
existingSecrets: []

# Any other setting, such as AWS_REGION, STORAGE_AZBLOB_ACCOUNT or CACHE_MAX_SIZE_BYTES.
settings: {}

tls:
  # A kubernetes.io/tls Secret. With it the port speaks HTTPS.
  existingSecret: ""

shutdown:
  # A stopping replica serves on for this long, while Kubernetes takes it out of the Service.
  delaySeconds: 5
  # Then running transfers get this long to finish.
  timeoutSeconds: 60

service:
  type: ClusterIP
  port: 3000
  annotations: {}

serviceAccount:
  # For IRSA or Workload Identity. With azure.workload.identity/client-id, pods get the label that
  # AKS needs too.
  annotations: {}

# The memory holds 1,000 downloads at once: allow 384Ki for each further one. Under a memory limit
# the server accepts only the connections that fit, but the kernel caches fewer payloads for it.
resources:
  requests:
    cpu: 250m
    memory: 512Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
extraVolumes: []
extraVolumeMounts: []
