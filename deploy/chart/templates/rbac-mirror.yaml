{{- if include "seawall.mirrorMode" . -}}
# The grant of deploy/rbac-mirror.yaml, for a service account. A test keeps them equal.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "seawall.clusterName" . }}:mirror
  labels: {{- include "seawall.labels" . | nindent 4 }}
rules:
  {{- range .Values.mirror.resources }}
  {{- $parts := splitList "." . }}
  - apiGroups: [{{ rest $parts | join "." | quote }}]
    resources: [{{ first $parts | quote }}]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "seawall.clusterName" . }}:mirror
  labels: {{- include "seawall.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ include "seawall.clusterName" . }}:mirror"}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
