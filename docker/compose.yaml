# One container, with SQLite and the payloads on a volume:
#   ALLOWED_REPOSITORIES='my-org/*' docker compose -f docker/compose.yaml up -d
name: actions-cached

services:
  cache:
    image: actions-cached
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      ALLOWED_REPOSITORIES: ${ALLOWED_REPOSITORIES:?name who may use the cache, such as my-org/*}
      RUNNER_CACHE_SECRET: ${RUNNER_CACHE_SECRET:-}
      CACHE_MAX_SIZE_BYTES: ${CACHE_MAX_SIZE_BYTES:-}
    ports:
      - ${CACHE_PORT:-3000}:3000
    volumes:
      - data:/data
    healthcheck:
      test: [CMD, actions-cached, health]
      interval: 10s
      start_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 60s
    restart: unless-stopped

volumes:
  data:
