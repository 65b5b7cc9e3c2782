name: Keelgate
description: >-
  Confines Helm and kubectl to one namespace for a limited time, or reviews the access that a change gives.
  It installs a pinned release, or uses the keelgate on the PATH. For a scope, the job must be logged in to the cluster.
inputs:
  mode:
    description: One of `scope`, `review` and `install`, which only installs
    default: scope
  # To install a release:
  version:
    description: The exact version to install. Without one, keelgate must be on the PATH
  sha256:
    description: The archive's checksum, or one for each platform that the job runs on
  download-url:
    description: The folder that holds `vVERSION/ARCHIVE`, if that is not the releases of this action's repository
  # For a scope:
  namespace:
    description: The one namespace, which a scope needs
  run:
    description: >-
      A Bash script to run in the scope, which then ends.
      Without one, the scope holds for the job's later steps, until one runs `keelgate scope stop`.
  release:
    description: Reach only the Secrets of this Helm release
  service-account:
    description: Forward as this account of the namespace
  allow:
    description: Further kinds or objects to reach, as a list with commas
  policy:
    description: A file or folder of Policies
  ttl:
    description: The time limit
    default: 1h
  # For a review:
  path:
    description: The folder or file to review, from the repository's root
    default: .
  base:
    description: The commit or branch to compare with, in place of the event's
  files:
    description: Inputs that both sides share, such as a snapshot, one on each line
  arguments:
    description: Further arguments of both `diff` and `lint`, one on each line
  lint-arguments:
    description: Further arguments of `lint`, one on each line
  sarif:
    description: A file to write lint's findings to, as SARIF
  fail-on-gain:
    description: Fail if access is gained
    default: "true"
  fail-on-findings:
    description: Fail if lint has findings
    default: "true"
  working-directory:
    description: The checkout, if it is not the workspace
    default: .
outputs:
  gained:
    description: Whether a review found a gain, `true` or `false`
    value: ${{ steps.review.outputs.gained }}
  findings:
    description: Whether it had findings, `true` or `false`
    value: ${{ steps.review.outputs.findings }}
runs:
  using: composite
  steps:
  # The inputs arrive as variables, so that none but `run` is ever read as shell code.
  - shell: bash
    env:
      KEELGATE_INPUT_MODE: ${{ inputs.mode }}
      KEELGATE_INPUT_RUN: ${{ inputs.run }}
      KEELGATE_INPUT_VERSION: ${{ inputs.version }}
      KEELGATE_INPUT_SHA256: ${{ inputs.sha256 }}
      KEELGATE_INPUT_DOWNLOAD_URL: ${{ inputs.download-url }}
      KEELGATE_ACTION_REPOSITORY: ${{ github.action_repository }}
    run: bash "$GITHUB_ACTION_PATH/install.sh"
  - if: inputs.mode != 'review' && inputs.mode != 'install'
    shell: bash
    env:
      SCOPE_MODE: ${{ inputs.mode }}
      SCOPE_NAMESPACE: ${{ inputs.namespace }}
      SCOPE_SCRIPT: ${{ inputs.run }}
      SCOPE_RELEASE: ${{ inputs.release }}
      SCOPE_SERVICE_ACCOUNT: ${{ inputs.service-account }}
      SCOPE_ALLOW: ${{ inputs.allow }}
      SCOPE_POLICY: ${{ inputs.policy }}
      SCOPE_TTL: ${{ inputs.ttl }}
    run: |
      # keelgate does the same when it fails, but it may be missing, or never be reached.
      leave_no_credentials() {
        local nowhere=/dev/null/no-scope
        [[ ${OS:-} != Windows_NT ]] || nowhere='\<no-scope>'
        printf 'KUBECONFIG=%s\n' "$nowhere"
        printf '%s=\n' HELM_KUBEAPISERVER HELM_KUBEASGROUPS HELM_KUBEASUSER HELM_KUBECAFILE HELM_KUBECONTEXT \
          HELM_KUBEINSECURE_SKIP_TLS_VERIFY HELM_KUBETLS_SERVER_NAME HELM_KUBETOKEN KUBERNETES_SERVICE_HOST \
          KEELGATE_SCOPE_REPLACED
      }
      trap '[[ $? == 0 || -n $SCOPE_SCRIPT ]] || leave_no_credentials >> "$GITHUB_ENV"' EXIT
      if [[ ${SCOPE_MODE:-scope} != scope ]]; then
        echo "error: the input 'mode' must be scope, review or install" >&2
        exit 2
      fi
      if [[ $SCOPE_NAMESPACE != [a-z0-9]* ]]; then
        echo "error: the input 'namespace' must name a namespace" >&2
        exit 2
      fi
      scope=("$SCOPE_NAMESPACE" --ttl="$SCOPE_TTL"
        ${SCOPE_RELEASE:+"--release=$SCOPE_RELEASE"}
        ${SCOPE_SERVICE_ACCOUNT:+"--service-account=$SCOPE_SERVICE_ACCOUNT"}
        ${SCOPE_ALLOW:+"--allow=$SCOPE_ALLOW"}
        ${SCOPE_POLICY:+"--policy=$SCOPE_POLICY"})
      if [[ -n $SCOPE_SCRIPT ]]; then
        # On Windows, a bare `bash` can be WSL's.
        exec keelgate scope run "${scope[@]}" -- "$BASH" -eo pipefail -c "$SCOPE_SCRIPT"
      fi
      keelgate scope start-ci "${scope[@]}"
  - if: inputs.mode == 'review'
    id: review
    shell: bash
    working-directory: ${{ inputs.working-directory }}
    env:
      KEELGATE_INPUT_PATH: ${{ inputs.path }}
      KEELGATE_INPUT_BASE: ${{ inputs.base }}
      KEELGATE_INPUT_FILES: ${{ inputs.files }}
      KEELGATE_INPUT_ARGUMENTS: ${{ inputs.arguments }}
      KEELGATE_INPUT_LINT_ARGUMENTS: ${{ inputs.lint-arguments }}
      KEELGATE_INPUT_SARIF: ${{ inputs.sarif }}
      KEELGATE_INPUT_FAIL_ON_GAIN: ${{ inputs.fail-on-gain }}
      KEELGATE_INPUT_FAIL_ON_FINDINGS: ${{ inputs.fail-on-findings }}
      KEELGATE_EVENT_HEAD: ${{ github.event.pull_request.head.sha }}
      KEELGATE_EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
      KEELGATE_EVENT_DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
    run: bash "$GITHUB_ACTION_PATH/review.sh"
