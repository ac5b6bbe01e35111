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

{{/* Empty if the mirror is off. YAML reads a bare off as false, and --reuse-values may bring no mirror at all. */}}
{{- define "seawall.mirrorMode" -}}
{{- with (.Values.mirror).mode }}{{ if ne . "off" }}{{ . }}{{ end }}{{ end }}
{{- end }}

{{/* The same for kinds whose names may have no colon. */}}
{{- define "seawall.dottedName" -}}
{{ include "seawall.clusterName" . | replace ":" "." }}
{{- end }}

{{/* Empty unless the data is on a claim. A StatefulSet cannot lose one, and its state must not be left behind. */}}
{{- define "seawall.persistent" -}}
{{- $installed := lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name -}}
{{- if or .Values.storage.persistent .Values.storage.className ($installed.spec).volumeClaimTemplates }}true{{ end }}
{{- end }}
