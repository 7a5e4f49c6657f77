# The image that the Helm chart runs. See docs/install.md.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked -p tenon && cp target/release/tenon /tenon

# The same Debian as above, for its glibc. It brings root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /tenon /usr/local/bin/tenon
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tenon"]
