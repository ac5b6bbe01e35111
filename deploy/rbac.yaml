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
---
# Without this, Priority and Fairness queues seawall's light calls with other users',
# just when they matter. Seawall bounds them itself. Its lists of RBAC objects and
# service accounts can be large, so they stay at their usual level.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: seawall
spec:
  matchingPrecedence: 50 # before those for service accounts and all users
  priorityLevelConfiguration: {name: exempt}
  rules:
    - subjects:
        - {kind: User, user: {name: seawall}}
      resourceRules:
        - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [tokenreviews], clusterScope: true}
        - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews, selfsubjectrulesreviews], clusterScope: true}
        - {verbs: [get, list, watch], apiGroups: [""], resources: [configmaps], namespaces: [kube-system]}
        - {verbs: [list, watch], apiGroups: [apiregistration.k8s.io], resources: [apiservices], clusterScope: true}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: [/metrics]}
