{{- define "seawall.labels" -}}
app.kubernetes.io/name: seawall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Names what lives outside the release's namespace, apart from other releases and deploy/rbac.yaml. */}}
{{- define "seawall.clusterName" -}}
seawall:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "seawall.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "seawall.labels" . | nindent 2 }}
{{- end }}
