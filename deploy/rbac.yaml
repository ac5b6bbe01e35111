# What seawall's own identity (--kubeconfig) needs. Forwarded requests never use it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: seawall
rules:
  # Learn whose a token is, and ask the questions that nodes share.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews, selfsubjectrulesreviews]
    verbs: [create]
  # Evict cached reviews early. Only metadata is read.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  # Price LISTs: which APIs are aggregated, and how many objects there are.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: seawall
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: seawall}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: seawall}
---
# Learn which headers the apiserver takes an identity from, and time a light read.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: seawall
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: seawall}
