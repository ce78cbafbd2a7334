name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      # The tests start a real kubelet, which needs root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" RUSTUP_TOOLCHAIN=1.95 bash .ci/run
