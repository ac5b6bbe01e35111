{{- define "seawall.args" -}}
- serve
- --listen=:8443
- --metrics-listen=:8080
- {{ printf "--upstream=%s" (join "," .Values.upstreams) | quote }}
- --kubeconfig=/etc/seawall/config/kubeconfig
- --tls-cert-file=/etc/seawall/tls/tls.crt
- --tls-private-key-file=/etc/seawall/tls/tls.key
- --data-dir=/var/lib/seawall
{{- if or .Values.frontProxySecret .Values.frontProxyVolume }}
- --client-ca-file=/etc/seawall/front-proxy/client-ca.crt
- --proxy-client-cert-file=/etc/seawall/front-proxy/tls.crt
- --proxy-client-key-file=/etc/seawall/front-proxy/tls.key
{{- end }}
{{- if .Values.adminCASecret }}
- --grpc-listen=:8444
- --admin-ca-file=/etc/seawall/admin-ca/ca.crt
{{- end }}
{{- if .Values.etcd.servers }}
- {{ printf "--etcd-servers=%s" (join "," .Values.etcd.servers) | quote }}
- {{ printf "--etcd-prefix=%s" .Values.etcd.prefix | quote }}
- --etcd-cafile=/etc/seawall/etcd/ca.crt
- --etcd-certfile=/etc/seawall/etcd/tls.crt
- --etcd-keyfile=/etc/seawall/etcd/tls.key
- --peer-listen=:8445
- --grpc-advertise-address=$(POD_NAME).{{ .Release.Name }}-replicas.{{ .Release.Namespace }}.svc:8444
{{- else if include "seawall.direct" . }}
{{- $suffix := printf "%s.svc:8445" .Release.Namespace }}
- --peer-listen=:8445
- --peer-advertise-address=$(POD_NAME).{{ $suffix }}
{{- range until (int .Values.replicas) }}
- --peers={{ $.Release.Name }}-{{ . }}.{{ $suffix }}
{{- end }}
{{- end }}
{{- if eq (int .Values.replicas) 1 }}
- --goaway-rate=0 # no other replica could take the clients
{{- end }}
{{- if include "seawall.policy" . }}
- --policy=/etc/seawall/config/policy.yaml
{{- end }}
{{- with include "seawall.mirrorMode" . }}
- {{ printf "--mirror=%s" . | quote }}
{{- if $.Values.mirror.auditLog }}
- --mirror-audit-log=/var/log/seawall/$(POD_NAME).log
{{- end }}
{{- end }}
{{- if .Values.observe }}
- --observe
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
