# The test adds the required values, policy and etcd.servers.
imagePullSecrets: [pull]
frontProxySecret: front-proxy
adminCASecret: admins
observe: false
mirror:
  mode: auto,nodes
  resources: [nodes, widgets.example.com]
  auditLog: true
  auditVolume: {persistentVolumeClaim: {claimName: audit}}
extraArgs: [--share-lists, "--break-glass-users=oncall,pager"]
replicas: 3
etcd: {prefix: /replicas, secret: etcd-client}
resources:
  requests: {cpu: 1, memory: 1Gi}
  limits: {memory: 1Gi}
storage: {persistent: true, size: 2Gi, className: fast}
service:
  type: LoadBalancer
  port: 6443
  annotations: {internal: "true"}
priorityClassName: system-cluster-critical
podAnnotations: {scrape: "true"}
nodeSelector: {node-role.kubernetes.io/control-plane: ""}
tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
podLabels: {team: platform, app.kubernetes.io/name: cannot-replace-this}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
podSecurityContext: {runAsUser: 1000}
securityContext: {readOnlyRootFilesystem: false}
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
networkPolicy:
  enabled: true
  clientsFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
  adminFrom: [{namespaceSelector: {matchLabels: {team: platform}}}]
dashboard: {enabled: true}
