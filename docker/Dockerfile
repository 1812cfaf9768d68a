# From the repository's root: docker build -f docker/Dockerfile -t actions-cached .
# BASE_IMAGE supplies the compiler and the shared libraries. Debian 12 works too, without Valkey's TLS.
ARG BASE_IMAGE=debian:trixie-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY conf/build conf/build
RUN xargs conf/build/install-packages <conf/build/packages.txt
COPY . .
RUN cmake -B /build && cmake --build /build --target actions-cached --parallel "$(nproc)"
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
