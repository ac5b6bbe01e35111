# Seawall reloads these files, so a change needs no restart.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "seawall.metadata" . | nindent 2 }}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: seawall
    contexts:
      - name: seawall
        context: {cluster: cluster, user: seawall}
    clusters:
      - name: cluster
        cluster:
          server: {{ first .Values.upstreams | trimPrefix "dns+" | quote }}
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: seawall
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
  {{- with .Values.policy }}
  policy.yaml: {{ quote . }}
  {{- end }}
