apiVersion: keelgate/v1
kind: Policy
metadata: {name: protected-crds}
rules:
- name: platform-crds
  effect: Deny
  match:
    verbs: [update, patch, delete, deletecollection]
    apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/*]
    names: ["*.platform.example.com"]
  except: {groups: [platform]}
  when: "!('example.com/break-glass' in request.extra)"
  message: Only the platform team changes the platform's CRDs.
