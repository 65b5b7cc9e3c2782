# Builds and checks a release, and publishes it for a pushed tag. A run by hand publishes nothing.
# docs/releasing.md is the manual.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:
permissions: {}
defaults:
  run: {shell: bash}

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions: {contents: read}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - run: scripts/release version ${TAG:+--tag "$TAG"}
      env:
        TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}

  build:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        include:
        - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm"}
        - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm"}
        - {target: x86_64-apple-darwin, runner: macos-15-intel}
        - {target: aarch64-apple-darwin, runner: macos-15}
        - {target: x86_64-pc-windows-msvc, runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 120
    permissions: {contents: read}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - if: ${{ !matrix.container }}
      uses: actions/setup-python@v6
      with: {python-version: "3.13"}
    - if: ${{ !matrix.container }}
      run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
    - run: scripts/dist
    - uses: actions/upload-artifact@v6
      with:
        name: archive-${{ matrix.target }}
        path: dist/keelgate-*-${{ matrix.target }}.*
        if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions: {contents: read}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: actions/download-artifact@v7
      with: {pattern: "archive-*", merge-multiple: true, path: dist}
    - run: scripts/release image dist
    - run: |
        tools=$(scripts/install-tools helm3)
        export PATH=$tools/python/bin:$tools/helm3/bin:$PATH
        scripts/release finish dist --repository-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --image "$IMAGE"
        ruby -c dist/keelgate.rb
      env:
        IMAGE: ${{ vars.IMAGE }}
    - uses: actions/upload-artifact@v6
      with: {name: release, path: dist, if-no-files-found: error}

  check:
    needs: pack
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    permissions: {contents: read}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: actions/setup-python@v6
      with: {python-version: "3.13"}
    - uses: actions/download-artifact@v7
      with: {name: release, path: dist}
    - run: scripts/release check-wheel dist
    - run: scripts/release check-installer dist
    - if: runner.os == 'Linux'
      run: podman run --rm --network none "oci-archive:$(echo dist/*-image.tar)" --version

  push-image:
    needs: check
    if: github.event_name == 'push' && vars.IMAGE != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
    - uses: actions/download-artifact@v7
      with: {name: release, path: dist}
    - run: |
        skopeo login --username "$REGISTRY_USERNAME" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
        skopeo copy --all "oci-archive:$(echo dist/*-image.tar)" "docker://$IMAGE:${GITHUB_REF_NAME#v}"
      env:
        IMAGE: ${{ vars.IMAGE }}
        REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}

  # The only job that may write runs no code of the repository's.
  publish:
    needs: [check, push-image]
    if: >-
      !cancelled() && github.event_name == 'push' && needs.check.result == 'success'
      && (needs.push-image.result == 'success' || vars.IMAGE == '')
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions: {contents: write}
    steps:
    - uses: actions/download-artifact@v7
      with: {name: release, path: dist}
    - run: |
        (cd dist && sha256sum --check --strict SHA256SUMS)
        gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes --prerelease="$IS_PRERELEASE"
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
        IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
