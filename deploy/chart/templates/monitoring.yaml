{{- if (.Values.serviceMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "seawall.metadataWith" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name # the alerts expect the job seawall
  selector:
    matchLabels: {{- include "seawall.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "seawall.metadataWith" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seawall.labelsWith" (list . (.Values.dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 4 }}
data:
  seawall.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
