apiVersion: keelgate/v1
kind: Config
authorization:
  policyFiles: [policy-$port.yaml]
webhook:
  listen: 127.0.0.1:$port
  tls: {certFile: tls.crt, keyFile: tls.key}
