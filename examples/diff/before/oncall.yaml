apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: oncall, namespace: acme}
rules:
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: oncall, namespace: acme}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oncall}
subjects:
- {kind: Group, name: oncall}
