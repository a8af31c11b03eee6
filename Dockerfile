# The image: one static binary on scratch. Each platform, amd64 or arm64, compiles its own.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/build-static /out/nodegate

FROM scratch
LABEL org.opencontainers.image.title="nodegate" \
      org.opencontainers.image.description="Keeps a new Kubernetes node tainted until its readiness checks pass"
COPY --from=build /out/nodegate /nodegate
USER 65532:65532
ENTRYPOINT ["/nodegate"]
