# Installs a pinned release for the job's later steps. scope.yml and review.yml use it when they are given a version.
#
#   steps:
#   - template: install.yml
#     parameters:
#       version: 1.2.3
#       sha256: CHECKSUM
#       downloadUrl: https://HOST/OWNER/REPOSITORY/releases/download
parameters:
- {name: version, type: string, default: ""}
- {name: sha256, type: string, default: ""} # one for each platform that the job runs on
- {name: downloadUrl, type: string, default: ""}
# With `scope`, a failure leaves later steps no credentials.
- {name: mode, type: string, default: install, values: [install, scope]}

steps:
# The script stands here in full, because the agent does not get the other files of a template's repository.
- bash: |
    #!/usr/bin/env bash
    # Downloads a release, checks it against the pipeline's own checksums, and puts it on the PATH of the job's later steps.
    # docs/reference/install.md is the manual.
    #
    # The inputs arrive as KEELGATE_INPUT_* variables, and none is read as shell code. macOS runs this with Bash 3.2.
    # deploy/azure-pipelines/install.yml holds a copy of this file, which a test keeps the same.
    set -euo pipefail

    mode=${KEELGATE_INPUT_MODE:-scope}
    version=${KEELGATE_INPUT_VERSION:-}
    checksums=${KEELGATE_INPUT_SHA256:-}
    base=${KEELGATE_INPUT_DOWNLOAD_URL:-}
    folder=
    is_installed=false

    fail() {
      printf 'error: cannot install keelgate: %s\n' "$1" >&2
      exit 2
    }

    set_variable() {
      if [[ -n ${GITHUB_ENV:-} ]]; then
        printf '%s=%s\n' "$1" "$2" >>"$GITHUB_ENV"
      else
        printf '##vso[task.setvariable variable=%s]%s\n' "$1" "$2"
      fi
    }

    # The agent skips the step that starts the scope, so a later one under `always()` would have the real credentials.
    leave_no_credentials() {
      local name nowhere=/dev/null/no-scope
      [[ ${OS:-} != Windows_NT ]] || nowhere='\<no-scope>'
      set_variable KUBECONFIG "$nowhere"
      for name in HELM_KUBEAPISERVER HELM_KUBEASGROUPS HELM_KUBEASUSER HELM_KUBECAFILE HELM_KUBECONTEXT \
        HELM_KUBEINSECURE_SKIP_TLS_VERIFY HELM_KUBETLS_SERVER_NAME HELM_KUBETOKEN KUBERNETES_SERVICE_HOST \
        KEELGATE_SCOPE_REPLACED; do
        set_variable "$name" ""
      done
    }

    undo() {
      [[ $mode == review || $mode == install || -n ${KEELGATE_INPUT_RUN:-} ]] || leave_no_credentials
      [[ -z $folder ]] || rm -rf "$folder"
    }

    # Sets `archive` and `program` to the names that this machine needs.
    choose_archive() {
      local machine target
      machine=$(uname -sm)
      case $machine in
        "Linux x86_64") target=x86_64-unknown-linux-gnu ;;
        "Linux aarch64" | "Linux arm64") target=aarch64-unknown-linux-gnu ;;
        "Darwin x86_64") target=x86_64-apple-darwin ;;
        "Darwin arm64") target=aarch64-apple-darwin ;;
        MINGW*" x86_64" | MSYS*" x86_64" | CYGWIN*" x86_64") target=x86_64-pc-windows-msvc ;;
        *) fail "no release is built for $machine: build it from source, and put it on the PATH" ;;
      esac
      archive=keelgate-$version-$target.tar.gz program=keelgate
      [[ $target != *-windows-* ]] || archive=keelgate-$version-$target.zip program=keelgate.exe
    }

    sha256_of_input() {
      if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -c1-64
    }

    # With nothing pinned, the job has brought its own keelgate.
    [[ -n $version$checksums$base || $mode == install ]] || exit 0
    trap '$is_installed || undo' EXIT
    trap 'exit 2' INT TERM

    version=${version#v}
    [[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]] || fail "the input 'version' must be exact, such as 1.2.3"
    checksums=$(tr A-F a-f <<<"$checksums" | grep -owE '[0-9a-f]{64}') ||
      fail "the input 'sha256' must hold the archive's checksum, from the release's SHA256SUMS"
    if [[ -z $base && -n ${KEELGATE_ACTION_REPOSITORY:-} ]]; then
      base=$GITHUB_SERVER_URL/$KEELGATE_ACTION_REPOSITORY/releases/download
    fi
    [[ $base =~ ^https?://[^[:space:]#?]+$ ]] ||
      fail "the download URL must be given, with no query, such as https://HOST/OWNER/REPOSITORY/releases/download"
    choose_archive

    temporary=${RUNNER_TEMP:-${AGENT_TEMPDIRECTORY:-${TMPDIR:-/tmp}}}
    [[ ${OS:-} != Windows_NT ]] || temporary=$(cygpath --unix "$temporary")
    folder=$(mktemp -d "$temporary/keelgate-install.XXXXXX")
    url=${base%/}/v$version/$archive
    # The message leaves out a password that the URL may hold.
    curl --fail --silent --show-error --globoff --location --retry 3 --connect-timeout 30 --max-time 600 \
      --output "$folder/$archive" "$url" || fail "cannot download ${url/:\/\/*@/://}"
    actual=$(sha256_of_input <"$folder/$archive")
    grep -qxF "$actual" <<<"$checksums" || fail "the checksum of $archive is none of those in the input 'sha256'"

    case $archive in
      *.zip) unzip -q "$folder/$archive" "$program" -d "$folder" ;;
      *) tar -xzf "$folder/$archive" -C "$folder" "$program" ;;
    esac || fail "cannot unpack $program from $archive"
    rm "$folder/$archive"
    # The input may list the checksums of several releases, and a server could hand out one for another.
    said=$("$folder/$program" --version) || fail "the program in $archive does not run here"
    [[ $said == "keelgate $version" ]] || fail "the program in $archive is of another version"

    path=$folder
    [[ ${OS:-} != Windows_NT ]] || path=$(cygpath --windows "$folder")
    if [[ -n ${GITHUB_PATH:-} ]]; then
      printf '%s\n' "$path" >>"$GITHUB_PATH"
    else
      printf '##vso[task.prependpath]%s\n' "$path"
    fi
    is_installed=true
    echo "installed $said"
  displayName: Install Keelgate
  env:
    KEELGATE_INPUT_MODE: ${{ parameters.mode }}
    KEELGATE_INPUT_VERSION: ${{ parameters.version }}
    KEELGATE_INPUT_SHA256: ${{ parameters.sha256 }}
    KEELGATE_INPUT_DOWNLOAD_URL: ${{ parameters.downloadUrl }}
