apiVersion: v1
kind: Service
metadata:
  {{- include "seawall.metadata" . | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: Local # keeps the source address, by which seawall tells clients apart
  {{- end }}
  selector: {{- include "seawall.labels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
---
# Names each replica, for commands and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-replicas
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "seawall.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "seawall.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if .Values.adminCASecret }}
    - {name: grpc, port: 8444, targetPort: grpc}
    {{- end }}
