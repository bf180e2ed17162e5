# From the top of the repository: docker build -f deploy/docker/Dockerfile -t chunkfeed .

ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS build
WORKDIR /src
# These alone decide what is installed, so that a change of code keeps this layer.
COPY scripts/setup scripts/python scripts/
COPY server/parquet/requirements.txt server/parquet/
COPY client/decoders/requirements.txt client/decoders/
RUN scripts/setup build deb
COPY . .
RUN scripts/deb /dist

FROM $BASE
RUN --mount=from=build,source=/dist,target=/dist \
    useradd --uid 7411 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin chunkfeed && \
    install --directory --mode 1777 /cache && \
    apt-get update && \
    apt-get install -y --no-install-recommends /dist/*.deb && \
    rm -rf /var/lib/apt/lists/*
# A number, so that Kubernetes can tell that it is not root.
USER 7411:7411
# It will not start on this address without TLS and a token or client CA, or --insecure.
ENV CHUNKFEED_ROOT=/data CHUNKFEED_LISTEN=0.0.0.0:7411
EXPOSE 7411
ENTRYPOINT ["chunkfeedd"]
