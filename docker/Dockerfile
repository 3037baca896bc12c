# From the top of the repository: docker build -f docker/Dockerfile -t idlegate .

# Any Debian 12 or 13 image.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY docker/install-packages docker/packages.txt docker/
RUN docker/install-packages build package
COPY . .
RUN ./dev deb

FROM ${BASE}
# The package names the libraries that it needs, so they have no list of their own.
RUN --mount=type=bind,from=build,source=/source/build,target=/mnt \
    apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends /mnt/idlegate_*.deb && \
    rm -rf /var/lib/apt/lists/* /var/cache/apt && \
    install -d -o 65532 -g 65532 /run/idlegate /var/lib/idlegate

USER 65532:65532
# Every command finds server.yaml here.
WORKDIR /etc/idlegate
ENV IDLEGATE_HOST=0.0.0.0 IDLEGATE_STATE=/var/lib/idlegate
# A new volume takes this directory's owner, and is writable under --read-only too.
VOLUME /var/lib/idlegate
EXPOSE 7000
HEALTHCHECK --interval=10s --timeout=5s CMD ["idlegate", "health"]
ENTRYPOINT ["idlegate"]
CMD ["run"]
