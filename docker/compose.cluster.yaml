# Two replicas behind nginx, with Postgres, Valkey and an S3 store. Only nginx is published.
# Put ALLOWED_REPOSITORIES and the three passwords in docker/.env (see docs/deploy.md), then:
#   docker compose -f docker/compose.cluster.yaml up -d
name: actions-cached-cluster

x-replica: &replica
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    ALLOWED_REPOSITORIES: ${ALLOWED_REPOSITORIES:?name who may use the cache, such as my-org/*}
    RUNNER_CACHE_SECRET: ${RUNNER_CACHE_SECRET:-}
    CACHE_MAX_SIZE_BYTES: ${CACHE_MAX_SIZE_BYTES:-100GiB}
    DB_DRIVER: postgres
    DB_POSTGRES_HOST: postgres
    DB_POSTGRES_PORT: "5432"
    DB_POSTGRES_DATABASE: cache
    DB_POSTGRES_USER: cache
    DB_POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
    VALKEY_URL: redis://:${VALKEY_PASSWORD:?make one with openssl rand -hex 24}@valkey:6379
    STORAGE_DRIVER: s3
    STORAGE_S3_BUCKET: cache
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: cache
    AWS_SECRET_ACCESS_KEY: &s3-password ${S3_PASSWORD:?make one with openssl rand -hex 24}
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }
    valkey: { condition: service_started }
  healthcheck:
    test: [CMD, actions-cached, health]
    interval: 5s
    start_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  stop_grace_period: 60s
  restart: unless-stopped

services:
  proxy:
    image: nginx:1.28-alpine
    ports:
      - ${CACHE_PORT:-3000}:3000
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    configs:
      - { source: replicas, target: /etc/nginx/replicas.conf }
      - { source: listen, target: /etc/nginx/listen.conf }
    depends_on:
      cache-1: { condition: service_healthy }
      cache-2: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:3000/health]
      interval: 10s
    restart: unless-stopped

  cache-1:
    <<: *replica
    volumes:
      - cache-1:/data

  cache-2:
    <<: *replica
    volumes:
      - cache-2:/data

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_DB: cache
      POSTGRES_USER: cache
      POSTGRES_PASSWORD: *postgres-password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it initialises, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cache]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  valkey:
    image: valkey/valkey:9-alpine
    command: [valkey-server, /etc/valkey.conf, --requirepass, "${VALKEY_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD}
    volumes:
      - ./valkey.conf:/etc/valkey.conf:ro
      - valkey:/data
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 5s
    restart: unless-stopped

  s3:
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    # To MinIO, a folder at the top of its drive is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/cache && exec minio server /data]
    environment:
      MINIO_ROOT_USER: cache
      MINIO_ROOT_PASSWORD: *s3-password
    volumes:
      - s3:/data
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

configs:
  # A replica that is made anew may get another address, so nginx keeps asking Docker's DNS.
  replicas:
    content: |
      zone replicas 64k;
      resolver 127.0.0.11 valid=5s;
      server cache-1:3000 max_fails=0 resolve;
      server cache-2:3000 max_fails=0 resolve;
  listen:
    content: listen 3000;

volumes:
  cache-1:
  cache-2:
  postgres:
  s3:
  valkey:
