# guardrails.rego is the same rule for OPA. webhook.py seals the rule by adding a line at the end.
apiVersion: keelgate/v1
kind: Policy
metadata: {name: guardrails}
rules:
- name: prod-secrets
  effect: Deny
  match:
    apiGroups: [""]
    resources: [secrets]
    namespaces: [prod-*]
  except: {groups: [platform, "system:serviceaccounts:kube-system"]}
  when: "!('example.com/break-glass' in request.extra)"
  message: Production secrets belong to the platform team.
