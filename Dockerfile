# The Debian releases match, because the binary links to glibc.
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo build --locked --release

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /source/target/release/muster /muster
USER 65532:65532
ENTRYPOINT ["/muster"]
CMD ["controller"]
