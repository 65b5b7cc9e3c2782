# Every setting, with names and texts that an export could mangle. The policies are moto's to make.
apiVersion: keelgate/v1
kind: TenantSet
metadata: {name: 9.lives}
cluster: {issuer: "https://oidc.example.test/id/awkward", accountId: "123456789012"}
template:
  s3:
  - {bucket: logs, prefix: "tenant={tenant}/", access: ReadWrite}
  - {bucket: lake, access: Read}
  tags: {for: "null", "fn::secret": "é: - @"}
tenants:
- {name: a.b, serviceAccount: {namespace: default, name: dot}}
- {name: a_b, serviceAccount: {namespace: default, name: low}}
- {name: a-b, serviceAccount: {namespace: default, name: dash}}
- {name: a_dot_b, serviceAccount: {namespace: default, name: word}}
- name: "007"
  serviceAccount: {namespace: default, name: "007"}
  permissionsBoundary: arn:aws:iam::123456789012:policy/boundary
  s3: [{bucket: exports, prefix: "a\"b\\c $ %% $$/", access: Write}]
  statements:
  - Sid: Awkward
    Effect: Deny
    Action: s3:PutObject
    Resource: ["arn:aws:s3:::logs/${aws:PrincipalTag/team}/*", "arn:aws:s3:::logs/${$}${*}"]
    Condition:
      StringEquals:
        "aws:PrincipalTag/${key}":
        - "${file(\"x\")} $${a} $$${b} %${c} \\${d} $"
        - "\"\n}) # \t\\n \u0085 \u007f é <&> %"
workloads:
- name: cni
  serviceAccount: {namespace: default, name: existing, existing: true}
  managedPolicies: ["arn:aws:iam::123456789012:policy/one", "arn:aws:iam::123456789012:policy/two"]
