name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        command:
          - .ci/lint
          - tests/run
          - tests/run buckets
          - tests/run debian13
          - tests/run java
          - tests/run packages
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:bookworm
      # buildah mounts and chroots, and the sanitizers trace their own process.
      options: --privileged --init
    steps:
      - run: |
          apt-get update
          apt-get install --yes --no-install-recommends bzip2 ca-certificates git
          git config --system --add safe.directory '*'
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: ${{ matrix.command }}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      ALLOWED_REPOSITORIES: none
      COMPOSE_FILE: docker/compose.yaml
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait
      - run: docker compose exec -T cache actions-cached check
