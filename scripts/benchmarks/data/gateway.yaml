apiVersion: keelgate/v1
kind: Config
authentication: {configFile: authn.json}
authorization: {policyFiles: [guardrails.yaml]}
gateway:
  listen: 127.0.0.1:$port
  tls: {certFile: tls.crt, keyFile: tls.key}
  upstream: {kubeconfigFile: $port.kubeconfig}
