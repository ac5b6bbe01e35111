# Required. The image that "make image" pushed, with its tag or digest.
image: ""
imagePullSecrets: []

# Required. The apiservers, as --upstream takes them. They must not lead back to seawall.
upstreams: []

# Required. A kubernetes.io/tls Secret with the certificate shown to clients.
tlsSecret: ""

# With an issuerRef, such as {kind: ClusterIssuer, name: internal}, cert-manager fills and renews tlsSecret.
certManager:
  issuerRef: {}
  extraDNSNames: []

# With the CA of that certificate, as in --set-file routing.ca=ca.crt, new pods use seawall if they or
# their namespace have the label seawall.dev/route=RELEASE. It needs MutatingAdmissionPolicy.
routing:
  ca: ""

# A Secret with the front-proxy pair (tls.crt, tls.key) and the apiserver's
# client CA (client-ca.crt). Its key can act as any user. Without it, only
# tokens are accepted.
frontProxySecret: ""
# Or the source of any volume with those three files, as in {csi: {...}}. User 65532 must be able to read them.
frontProxyVolume: {}

# A Secret with the CA of administrators' and viewers' certificates (ca.crt). It opens the
# policy API on port 8444.
adminCASecret: ""

# Report what seawall would do, and enforce only blocks and lockdown.
observe: true

# Lets seawall read pods and write Events, to name a storm's owner and tell its team.
nameOwners: true

# Answers LISTs and watches from memory; see docs/concepts/mirror.md. Those reads leave
# the apiserver's audit log.
mirror:
  # As --mirror takes it: auto, off, or resources with commas between them.
  mode: auto
  # What seawall is allowed to copy, as "kubectl api-resources -o name" names it. Add
  # those that your node agents list or watch, and remove the rest. Never secrets.
  resources:
    - endpoints
    - namespaces
    - nodes
    - pods
    - services
    - daemonsets.apps
    - deployments.apps
    - replicasets.apps
    - statefulsets.apps
    - cronjobs.batch
    - jobs.batch
    - endpointslices.discovery.k8s.io
    - servicecidrs.networking.k8s.io
    - runtimeclasses.node.k8s.io
    - csidrivers.storage.k8s.io
  # Mirrored reads are recorded on standard output. This records them in POD.log in auditVolume
  # instead, where each replica keeps up to 1.1 GiB. For neither, add --mirror-audit-log=off to extraArgs.
  auditLog: false
  # A volume's source, as in {persistentVolumeClaim: {claimName: audit}}. The default is
  # an emptyDir, which goes with its pod.
  auditVolume: {}

# The text of a policy, as with --set-file policy=FILE.
policy: ""

# Further flags of "seawall serve", each as --name or --name=value.
extraArgs: []

# Replicas share blocks and limits. Without etcd, their policy comes from the value above alone.
replicas: 1
# Optional. With it, "seawall policy apply" reaches every replica. It needs adminCASecret.
etcd:
  servers: []
  prefix: /seawall
  # A Secret with etcd's CA (ca.crt) and a client pair (tls.crt, tls.key). A pair for the
  # cluster's own etcd can read every Secret, unless that etcd has authentication on.
  secret: ""

# Seawall sizes its budgets from the memory limit, and "seawall doctor" says what the cluster
# needs. A CPU limit would delay heartbeats.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 4Gi}

# Where each replica keeps blocks, applied policies and history.
storage:
  # Claim a volume, so that they outlive the pod. With false and no className they are in an
  # emptyDir, for a cluster that cannot provision one. An upgrade keeps what the release has.
  persistent: true
  size: 1Gi
  className: "" # the cluster's default

service:
  type: ClusterIP
  port: 443
  annotations: {}

# The default is a class of the release's own, as high as a user's may be. GKE admits
# system-cluster-critical only in kube-system, or with a quota.
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# Without a podAntiAffinity, replicas prefer different nodes.
affinity: {}
# The default spreads replicas over zones where it can. A constraint with no labelSelector selects the replicas.
topologySpreadConstraints: []
extraVolumes: []
extraVolumeMounts: []

# Each field replaces one of the defaults, which pass the restricted Pod Security level:
# user and group 65532, a read-only root, no capabilities, and the runtime's seccomp profile.
podSecurityContext: {}
securityContext: {}

# Each list has NetworkPolicy peers, such as namespaceSelectors. Only replicas reach the peer port.
networkPolicy:
  enabled: true
  # Empty admits everyone.
  clientsFrom: []
  # The policy API, which also needs a certificate or a token. Empty admits nobody.
  adminFrom: [{namespaceSelector: {}}]
  # Metrics have no authentication, and name workloads. Empty admits nobody,
  # or with a serviceMonitor every pod.
  metricsFrom: []

# For the Prometheus operator, with the labels by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  interval: ""
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {} # none: grafana_dashboard=1
