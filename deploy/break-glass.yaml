# Seawall lets the group seawall:break-glass past every limit. This gets it
# through the apiserver too. Unlike system:masters, it can be revoked: delete
# the binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: seawall-break-glass
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "seawall:break-glass"}
---
# Without this, Priority and Fairness queues the group with all other users.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: seawall-break-glass
spec:
  matchingPrecedence: 2 # 1 is reserved for system:masters
  priorityLevelConfiguration: {name: exempt}
  rules:
    - subjects:
        # Add each of --break-glass-users as {kind: User, user: {name: NAME}}.
        - {kind: Group, group: {name: "seawall:break-glass"}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: ["*"], nonResourceURLs: ["*"]}
