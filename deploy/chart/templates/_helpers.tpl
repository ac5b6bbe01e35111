{{- define "seawall.labels" -}}
app.kubernetes.io/name: seawall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Names what lives outside the release's namespace, apart from other releases and deploy/rbac.yaml. */}}
{{- define "seawall.clusterName" -}}
seawall:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{/* Takes the chart and further labels, which cannot replace those of the selector. */}}
{{- define "seawall.labelsWith" -}}
{{ merge (include "seawall.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{- define "seawall.metadata" -}}
{{ include "seawall.metadataWith" (list . dict) }}
{{- end }}

{{- define "seawall.metadataWith" -}}
name: {{ (first .).Release.Name | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "seawall.labelsWith" . | nindent 2 }}
{{- end }}

{{/* Empty unless the replicas are joined without etcd. */}}
{{- define "seawall.direct" -}}
{{- if and (gt (int .Values.replicas) 1) (not .Values.etcd.servers) }}true{{ end }}
{{- end }}

{{- define "seawall.joined" -}}
{{- if or (include "seawall.direct" .) .Values.etcd.servers }}true{{ end }}
{{- end }}

{{/* The text of the policy file. Direct replicas always have one, and it replaces what was applied. */}}
{{- define "seawall.policy" -}}
{{- if or .Values.policy (not (include "seawall.direct" .)) -}}
{{ .Values.policy }}
{{- else -}}
{{- $empty := "{apiVersion: seawall.dev/v1alpha1, kind: Policy, rules: []}" }}
{{- with lookup "v1" "ConfigMap" .Release.Namespace .Release.Name }}
{{- if ne (get .data "policy.yaml") $empty }}
{{- fail "replicas without etcd take their policy from the value policy alone; save the present one with 'seawall policy get', and add --set-file policy=FILE" }}
{{- end }}
{{- end -}}
{{ $empty }}
{{- end }}
{{- end }}

{{/* Only the certificates of some PEM, since every routed pod shows them. */}}
{{- define "seawall.certificates" -}}
{{- range regexFindAll "-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\\s]+-----END CERTIFICATE-----" . -1 }}
{{- replace "\r" "" . }}{{ "\n" }}
{{- else }}
{{- fail "routing.ca has no PEM certificate; give it with --set-file routing.ca=ca.crt" }}
{{- end }}
{{- end }}

{{/* Empty if the mirror is off. YAML reads a bare off as false, and --reuse-values may bring no mirror at all. */}}
{{- define "seawall.mirrorMode" -}}
{{- with (.Values.mirror).mode }}{{ if ne . "off" }}{{ . }}{{ end }}{{ end }}
{{- end }}

{{/* The same for kinds whose names may have no colon. */}}
{{- define "seawall.dottedName" -}}
{{ include "seawall.clusterName" . | replace ":" "." }}
{{- end }}

{{/* Empty unless the data is on a claim. A StatefulSet can neither gain nor lose one, so an installed one decides. */}}
{{- define "seawall.persistent" -}}
{{- $claims := .Values.storage.persistent -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}{{ $claims = .spec.volumeClaimTemplates }}{{ end -}}
{{- if or $claims .Values.storage.className }}true{{ end }}
{{- end }}

{{/* Takes defaults and a value that is laid over them. The defaults are not in values.yaml, which --reuse-values ignores. */}}
{{- define "seawall.overlay" -}}
{{- $result := first . }}
{{- range $key, $value := last . }}{{ $_ := set $result $key $value }}{{ end -}}
{{ toYaml $result }}
{{- end }}
