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
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: apt-get update --quiet && apt-get install --quiet --yes python3-venv && rustup component add clippy rustfmt
    - run: .ci/run

  archive:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: scripts/dist
    - uses: actions/upload-artifact@v4
      with:
        name: keelgate
        path: dist/*.tar.gz*
        if-no-files-found: error
