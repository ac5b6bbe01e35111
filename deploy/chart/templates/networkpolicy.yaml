{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "seawall.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "seawall.labels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      {{- with .clientsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- /* An empty "from" would admit everyone. */}}
    {{- $scrapers := .metricsFrom | default (ternary (list (dict "namespaceSelector" dict)) list (($.Values.serviceMonitor).enabled | default false)) }}
    {{- range $port, $from := dict "grpc" (and $.Values.adminCASecret .adminFrom) "metrics" $scrapers }}
    {{- with $from }}
    - ports: [{port: {{ $port }}}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
    {{- if include "seawall.joined" $ }}
    - ports: [{port: peers}, {port: grpc}]
      from:
        - podSelector:
            matchLabels: {{- include "seawall.labels" $ | nindent 14 }}
    {{- end }}
{{- end }}
{{- end }}
