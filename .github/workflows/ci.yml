name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian has Chromium as a package, and `.ci/run` installs it when it is root.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - run: apt-get update --quiet && apt-get install --quiet --yes python3-venv && rustup component add clippy rustfmt
    - run: .ci/run

  cli:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run: {shell: bash}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # The Windows runner has no NASM, so AWS-LC links the objects that its crate brings.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: actions/setup-python@v6
      with: {python-version: "3.13"}
    # A test keeps these versions the same as those of scripts/tools.py.
    - uses: azure/setup-kubectl@v4
      id: kubectl
      with: {version: v1.34.3}
    - uses: azure/setup-helm@v4
      id: helm4
      with: {version: v4.2.0}
    - uses: azure/setup-helm@v4
      id: helm3
      with: {version: v3.19.0}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
    - run: scripts/adopt-test-tools "$KUBECTL" "$HELM3" "$HELM4"
      env:
        KEELGATE_TOOLS: ${{ runner.temp }}/tools
        KUBECTL: ${{ steps.kubectl.outputs.kubectl-path }}
        HELM3: ${{ steps.helm3.outputs.helm-path }}
        HELM4: ${{ steps.helm4.outputs.helm-path }}
    - run: cargo test --locked -p keelgate --test cli
      env:
        KEELGATE_TOOLS: ${{ runner.temp }}/tools

  archive:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - run: scripts/dist
    - uses: actions/upload-artifact@v6
      with:
        name: keelgate
        path: dist/*.tar.gz*
        if-no-files-found: error
