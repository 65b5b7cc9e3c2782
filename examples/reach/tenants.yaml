apiVersion: keelgate/v1
kind: TenantSet
metadata: {name: analytics}
cluster: {issuer: "https://oidc.eks.eu-west-1.amazonaws.com/id/EXAMPLE", accountId: "111122223333"}
template:
  serviceAccount: {namespace: "{tenant}", name: app}
  s3:
  - {bucket: logs, prefix: "audit/tenant={tenant}/", access: ReadWrite}
tenants:
- name: acme
- name: globex
