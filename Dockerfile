# The Debian releases match, because the binary links to glibc.
FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo build --locked --release && install -D target/release/muster /out/muster

# To use a binary that is already built, put it in FOLDER/out, and add --build-context build=FOLDER.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/muster"]
CMD ["controller"]
