# What the mirror (--mirror) may copy. Seawall forwards the reads of any other resource.
# Add those that your node agents list or watch, and remove the rest. Secrets are never
# mirrored, so never add them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: seawall-mirror
rules:
  - apiGroups: [""]
    resources: [endpoints, namespaces, nodes, pods, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Every kubelet or kube-proxy watches these.
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    verbs: [list, watch]
  # Drop a custom resource's copy when its definition changes.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # The public keys of tokens, for --mirror-stale-for. Every service account may read them.
  - nonResourceURLs: [/.well-known/openid-configuration, /openid/v1/jwks]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: seawall-mirror
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: seawall-mirror}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: seawall}
