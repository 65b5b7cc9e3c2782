# Runs steps inside a Keelgate scope. The job must have keelgate on its PATH, and be logged in to the cluster.
#
#   steps:
#   - template: scope.yml
#     parameters:
#       namespace: shop
#       release: web
#       steps:
#       - bash: helm upgrade --install web ./chart --wait
parameters:
- {name: namespace, type: string}
- {name: release, type: string, default: ""}
- {name: serviceAccount, type: string, default: ""}
- {name: allow, type: string, default: ""} # a list with commas
- {name: policy, type: string, default: ""}
- {name: ttl, type: string, default: 1h}
- {name: steps, type: stepList, default: []}

steps:
# The parameters arrive as variables, so that none is ever read as shell code.
- bash: |
    keelgate scope start-ci --ttl="$SCOPE_TTL" \
      ${SCOPE_RELEASE:+"--release=$SCOPE_RELEASE"} \
      ${SCOPE_SERVICE_ACCOUNT:+"--service-account=$SCOPE_SERVICE_ACCOUNT"} \
      ${SCOPE_ALLOW:+"--allow=$SCOPE_ALLOW"} \
      ${SCOPE_POLICY:+"--policy=$SCOPE_POLICY"} \
      -- "$SCOPE_NAMESPACE"
  displayName: Start the scope
  env:
    SCOPE_NAMESPACE: ${{ parameters.namespace }}
    SCOPE_RELEASE: ${{ parameters.release }}
    SCOPE_SERVICE_ACCOUNT: ${{ parameters.serviceAccount }}
    SCOPE_ALLOW: ${{ parameters.allow }}
    SCOPE_POLICY: ${{ parameters.policy }}
    SCOPE_TTL: ${{ parameters.ttl }}
- ${{ parameters.steps }}
- bash: keelgate scope stop
  displayName: Stop the scope
  condition: always()
