{{- if (.Values.certManager).issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "seawall.metadata" . | nindent 2 }}
spec:
  secretName: {{ .Values.tlsSecret | quote }}
  issuerRef: {{- toYaml .Values.certManager.issuerRef | nindent 4 }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  usages: [digital signature, server auth]
  dnsNames:
    - {{ .Release.Name }}.{{ .Release.Namespace }}.svc
    - "*.{{ .Release.Name }}-replicas.{{ .Release.Namespace }}.svc"
    {{- range .Values.certManager.extraDNSNames }}
    - {{ quote . }}
    {{- end }}
{{- end }}
