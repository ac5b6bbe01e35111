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
{{- if include "seawall.direct" . }}
{{- range until (int .Values.replicas) }}
---
# An address that outlasts the pod. By its own name, DNS would give the old one for half a minute.
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "seawall.labels" $ | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  selector: {{- include "seawall.labelsWith" (list $ (dict "statefulset.kubernetes.io/pod-name" (printf "%s-%d" $.Release.Name .))) | nindent 4 }}
  ports:
    - {name: peers, port: 8445, targetPort: peers}
{{- end }}
{{- end }}
