{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "seawall.dottedName" . }}
  labels: {{- include "seawall.labels" . | nindent 4 }}
value: 1000000000
description: Seawall, through which other pods reach the API.
{{- end }}
