apiVersion: keelgate/v1
kind: TenantSet
metadata: {name: storage}
# Or look both up in EKS, with {name: prod}.
cluster:
  issuer: https://oidc.eks.eu-west-1.amazonaws.com/id/EXAMPLED539D4633E53DE1B71EXAMPLE
  accountId: "111122223333"
template:
  serviceAccount: {namespace: "{tenant}", name: "tenant-{tenant}-s3-sa"}
  s3:
  - {bucket: logs, prefix: "audit/tenant={tenant}/", access: ReadWrite}
  - {bucket: lake, access: Read}
tenants:
- name: acme
- name: globex
  s3: [{bucket: exports, prefix: globex/, access: Write}]
workloads:
- name: vpc-cni
  serviceAccount: {namespace: kube-system, name: aws-node, existing: true}
  managedPolicies: ["arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"]
