# docs/development/releasing.md describes the steps, and how to run them by hand.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # cargo cannot install from a shallow clone
      - run: release/version "$GITHUB_REF_NAME"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: release/check-packages

  binary:
    strategy:
      matrix:
        include:
          # Debian 12, because a binary can need the glibc of the system that built it.
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: release/binary "$TARGET"
      - run: '"target/$TARGET/release/muster" check --offline -f samples/04-pipeline.yaml'
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: [test, packages, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: target/dist
          merge-multiple: true
      - name: Name the registry, which takes only lower case
        run: echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: release/sbom
      - run: release/image
      - run: release/chart "$REGISTRY"
      - run: release/checksums
      - run: release/notes >notes.md
      - name: Push the image and the chart
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          release/push "$REGISTRY"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md target/dist/*
