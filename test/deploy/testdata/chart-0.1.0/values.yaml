image: ""
imagePullSecrets: []
upstreams: []
tlsSecret: ""
frontProxySecret: ""
adminCASecret: ""
observe: true
mirror:
  mode: auto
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
  auditLog: false
  auditVolume: {}
policy: ""
extraArgs: []
replicas: 1
etcd:
  servers: []
  prefix: /seawall
  secret: ""
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 512Mi}
storage:
  persistent: false
  size: 1Gi
  className: "" # the cluster's default
service:
  type: ClusterIP
  port: 443
  annotations: {}
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
