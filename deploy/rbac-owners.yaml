# Lets seawall name the DaemonSet, Deployment or Job behind a storm, and tell its team by an
# Event. Seawall works without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: seawall-owners
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: seawall-owners
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: seawall-owners}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: seawall}
