# Runs steps inside a Keelgate scope. The job must be logged in to the cluster.
# It needs keelgate on its PATH, or the parameters of install.yml.
#
#   steps:
#   - template: scope.yml
#     parameters:
#       namespace: shop
#       release: web
#       steps:
#       - bash: helm upgrade --install web ./chart --wait
#
# With `mode: review` it runs review.yml, which must lie beside it, in place of a scope.
parameters:
- {name: mode, type: string, default: scope, values: [scope, review]}
# For a scope:
- {name: namespace, type: string, default: ""}
- {name: release, type: string, default: ""}
- {name: serviceAccount, type: string, default: ""}
- {name: allow, type: string, default: ""} # a list with commas
- {name: policy, type: string, default: ""}
- {name: ttl, type: string, default: 1h}
- {name: steps, type: stepList, default: []}
# For a review:
- {name: path, type: string, default: .}
- {name: base, type: string, default: ""}
- {name: files, type: string, default: ""} # one on each line
- {name: arguments, type: string, default: ""} # one on each line
- {name: lintArguments, type: string, default: ""} # one on each line
- {name: sarif, type: string, default: ""}
- {name: failOnGain, type: boolean, default: true}
- {name: failOnFindings, type: boolean, default: true}
- {name: workingDirectory, type: string, default: ""}
# To install a release, with install.yml beside this file:
- {name: version, type: string, default: ""}
- {name: sha256, type: string, default: ""}
- {name: downloadUrl, type: string, default: ""}

steps:
- ${{ if eq(parameters.mode, 'scope') }}:
  - ${{ if or(ne(parameters.version, ''), ne(parameters.sha256, ''), ne(parameters.downloadUrl, '')) }}:
    - template: install.yml
      parameters:
        mode: scope
        version: ${{ parameters.version }}
        sha256: ${{ parameters.sha256 }}
        downloadUrl: ${{ parameters.downloadUrl }}
  # The parameters arrive as variables, so that none is ever read as shell code.
  # Their names are long because a pipeline variable of the same name would outrank `env`.
  - bash: |
      # keelgate does the same when it fails, but it may be missing.
      leave_no_credentials() {
        local nowhere=/dev/null/no-scope
        [ "${OS:-}" != Windows_NT ] || nowhere='\<no-scope>'
        printf '##vso[task.setvariable variable=%s]%s\n' KUBECONFIG "$nowhere"
        printf '##vso[task.setvariable variable=%s]\n' \
          HELM_KUBEAPISERVER HELM_KUBEASGROUPS HELM_KUBEASUSER HELM_KUBECAFILE HELM_KUBECONTEXT \
          HELM_KUBEINSECURE_SKIP_TLS_VERIFY HELM_KUBETLS_SERVER_NAME HELM_KUBETOKEN KUBERNETES_SERVICE_HOST \
          KEELGATE_SCOPE_REPLACED
      }
      trap '[ $? = 0 ] || leave_no_credentials' EXIT
      keelgate scope start-ci --ttl="$KEELGATE_INPUT_TTL" \
        ${KEELGATE_INPUT_RELEASE:+"--release=$KEELGATE_INPUT_RELEASE"} \
        ${KEELGATE_INPUT_SERVICE_ACCOUNT:+"--service-account=$KEELGATE_INPUT_SERVICE_ACCOUNT"} \
        ${KEELGATE_INPUT_ALLOW:+"--allow=$KEELGATE_INPUT_ALLOW"} \
        ${KEELGATE_INPUT_POLICY:+"--policy=$KEELGATE_INPUT_POLICY"} \
        -- "$KEELGATE_INPUT_NAMESPACE"
    displayName: Start the scope
    env:
      KEELGATE_INPUT_NAMESPACE: ${{ parameters.namespace }}
      KEELGATE_INPUT_RELEASE: ${{ parameters.release }}
      KEELGATE_INPUT_SERVICE_ACCOUNT: ${{ parameters.serviceAccount }}
      KEELGATE_INPUT_ALLOW: ${{ parameters.allow }}
      KEELGATE_INPUT_POLICY: ${{ parameters.policy }}
      KEELGATE_INPUT_TTL: ${{ parameters.ttl }}
  # The agent does not fail a step whose variables it drops or keeps out of the environment.
  - bash: |
      if [ "${KUBECONFIG:-}" != "${KEELGATE_SCOPE:-}/kubeconfig" ]; then
        echo "error: KUBECONFIG does not name the scope: it must not be a secret, nor left out of settableVariables" >&2
        exit 2
      fi
    displayName: Confirm the scope
  - ${{ parameters.steps }}
  - bash: keelgate scope stop
    displayName: Stop the scope
    condition: always()
- ${{ else }}:
  - template: review.yml
    parameters:
      path: ${{ parameters.path }}
      base: ${{ parameters.base }}
      files: ${{ parameters.files }}
      arguments: ${{ parameters.arguments }}
      lintArguments: ${{ parameters.lintArguments }}
      sarif: ${{ parameters.sarif }}
      failOnGain: ${{ parameters.failOnGain }}
      failOnFindings: ${{ parameters.failOnFindings }}
      workingDirectory: ${{ parameters.workingDirectory }}
      version: ${{ parameters.version }}
      sha256: ${{ parameters.sha256 }}
      downloadUrl: ${{ parameters.downloadUrl }}
  - ${{ parameters.steps }}
