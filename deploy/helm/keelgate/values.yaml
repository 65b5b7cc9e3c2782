# See docs/reference/gateway.md. values.schema.json refuses any value that is not named here.

# Unless the repository below names a registry, build the Dockerfile, and push it where the cluster can pull it.
image:
  repository: keelgate
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

tls:
  # A Secret with tls.crt and tls.key. A new certificate is picked up without a restart.
  secretName: keelgate-tls

# With none of these, every request is refused.
authentication:
  # PEM: the CA of client certificates.
  clientCA: ""
  # An AuthenticationConfiguration, for OIDC, as text or as a map.
  config: null
  # aws-iam-authenticator's configuration, as text or as a map. Its clusterID must differ from the cluster's own.
  awsIam: null

# For single sign-on, what `keelgate login` is told: {issuer: URL, clientID: ID, scopes: [groups]}.
# authentication.config must take that issuer's tokens.
login: {}
# How long exec, attach and port-forward may outlast their token, such as 8h. Without it they end with the token.
sessionLimit: ""

authorization:
  # An AuthorizationConfiguration, as text or as a map. Without one, the guards are the Policies in the order of
  # their keys.
  config: null
  # Each Policy file, as text or as a map, by any key: --set-file authorization.policies.guardrails=guardrails.yaml
  policies: {}
  # A Secret whose keys appear in /etc/keelgate, for the kubeconfig files of remote webhooks.
  kubeconfigSecretName: ""

allowSystemIdentities: []
# The account gets the right to impersonate each of these. NAME=KEY forwards KEY as NAME.
forwardExtraKeys: []

# Write audit events to stdout.
audit: true

check:
  # A hook loads the new configuration before an install, upgrade or rollback changes anything. Turn it off where
  # hooks do not run. Every change then replaces the pods, so that a bad one stops at the first new pod.
  enabled: true

serviceAccount:
  # The IAM role for IRSA. Only a mapping with EC2PrivateDNSName needs one.
  roleArn: ""
  annotations: {}

rbac:
  create: true
  # Also let the account watch aws-auth and IAMIdentityMappings, for those backends of awsIam.
  readAwsAuth: false

service:
  type: ClusterIP
  port: 443
  annotations: {}
  # The pods listen on IPv4 and IPv6. The Service has the cluster's first family, or both with PreferDualStack.
  ipFamilyPolicy: ""
  externalTrafficPolicy: ""
  loadBalancerClass: ""
  # The CIDRs that may reach a LoadBalancer. A dual-stack Service needs some of each family.
  loadBalancerSourceRanges: []

# For the Prometheus Operator. It comes with a Service of its own, so that no load balancer exposes the metrics.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""  # Prometheus' default

resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 512Mi}

env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# A rollout starts a new pod before it stops an old one, so a required podAntiAffinity needs a spare node.
affinity: {}
# With none, the pods prefer different nodes. One without a labelSelector is about the gateway's pods.
topologySpreadConstraints: []
