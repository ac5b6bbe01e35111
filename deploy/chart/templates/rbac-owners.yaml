{{- /* "helm upgrade --reuse-values" leaves a new value unset. */}}
{{- if ne (toString .Values.nameOwners) "false" }}
# The grant of deploy/rbac-owners.yaml, for a service account. A test keeps them equal.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "seawall.clusterName" . }}:owners
  labels: {{- include "seawall.labels" . | nindent 4 }}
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
  name: {{ include "seawall.clusterName" . }}:owners
  labels: {{- include "seawall.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ include "seawall.clusterName" . }}:owners"}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
