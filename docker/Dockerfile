# From the repository's root: docker build -f docker/Dockerfile -t actions-cached .
# BASE_IMAGE is any Debian 12 or later. It supplies the compiler and the shared libraries.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends \
        ca-certificates cmake gcc libc6-dev ninja-build pkg-config protobuf-c-compiler \
        libcurl4-openssl-dev libexpat1-dev libhiredis-dev libjansson-dev libmicrohttpd-dev \
        libpq-dev libprotobuf-c-dev libsqlite3-dev libssl-dev uthash-dev
WORKDIR /source
COPY . .
RUN cmake -B /build -G Ninja -DBUILD_TESTING=OFF && cmake --build /build --target actions-cached
RUN docker/assemble-root.sh /build/actions-cached /image && mkdir /empty

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=1000:1000 /empty /data
ENV PATH=/usr/bin HOST=0.0.0.0 DATA_DIR=/data
USER 1000:1000
WORKDIR /data
VOLUME /data
EXPOSE 3000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["actions-cached", "health"]
ENTRYPOINT ["actions-cached"]
