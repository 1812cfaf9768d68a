# A tag such as v1.2.3 makes a draft release with the image, the Debian packages and the chart.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  TAG: ${{ github.ref_name }}

jobs:
  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version of the code, the chart and the changelog
        run: |
          grep --fixed-strings "project(actions-cached VERSION ${TAG#v} " CMakeLists.txt
          grep --fixed-strings --line-regexp "version: ${TAG#v}" conf/helm/Chart.yaml
          grep --fixed-strings --line-regexp "appVersion: ${TAG#v}" conf/helm/Chart.yaml
          grep --fixed-strings --line-regexp "## ${TAG#v}" docs/changelog.md
      - run: helm package conf/helm
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: actions-cached-*.tgz

  image-and-package:
    needs: chart
    strategy:
      matrix:
        include:
          - { architecture: amd64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and save and restore with it
        run: |
          image=actions-cached:${TAG#v}
          docker build --file docker/Dockerfile --tag "$image" .
          docker run --detach --name cache --env ALLOWED_REPOSITORIES=none "$image"
          timeout 30 sh -c 'until docker exec cache actions-cached health; do sleep 1; done'
          docker exec cache actions-cached check
          docker save "$image" | gzip >"actions-cached-image-${TAG#v}-$ARCHITECTURE.tar.gz"
      - name: Build the package on the oldest Debian that it is for
        run: |
          docker run --rm --volume "$PWD:/source" --workdir /source debian:bookworm bash -ec '
            xargs conf/build/install-packages dpkg-dev file <conf/build/packages.txt
            cmake -B /build
            cmake --build /build --parallel "$(nproc)"
            (cd /build && cpack && cp actions-cached_*.deb /source)'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: |
            actions-cached-image-*.tar.gz
            actions-cached_*.deb

  release:
    needs: image-and-package
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$TAG" --draft --verify-tag --notes "See docs/changelog.md." actions-cached*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
