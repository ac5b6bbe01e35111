{{- $secrets := dict "tls" .Values.tlsSecret "front-proxy" .Values.frontProxySecret "admin-ca" .Values.adminCASecret "etcd" .Values.etcd.secret -}}
{{- $podContext := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $context := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- $labels := include "seawall.labels" . | fromYaml -}}
{{- $audited := and (include "seawall.mirrorMode" .) .Values.mirror.auditLog -}}
{{- $persistent := include "seawall.persistent" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "seawall.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}-replicas
  podManagementPolicy: Parallel
  minReadySeconds: 10 # lets clients settle before the next replica drains
  selector:
    matchLabels: {{- include "seawall.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "seawall.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      priorityClassName: {{ .Values.priorityClassName | default (include "seawall.dottedName" .) | quote }}
      terminationGracePeriodSeconds: 40 # draining takes up to 30 s
      enableServiceLinks: false
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints | default (list (dict "topologyKey" "topology.kubernetes.io/zone" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway")) }}
        - {{ include "seawall.overlay" (list (dict "labelSelector" (dict "matchLabels" $labels)) .) | indent 10 | trim }}
        {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- /* Not by a spread constraint, since the scheduler ignores them all on a node with no zone. */}}
        {{- if not (hasKey (.Values.affinity | default dict) "podAntiAffinity") }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- toYaml $labels | nindent 20 }}
        {{- end }}
      securityContext: {{- include "seawall.overlay" (list $podContext .Values.podSecurityContext) | nindent 8 }}
      containers:
        - name: seawall
          image: {{ .Values.image | quote }}
          args: {{- include "seawall.args" . | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
            {{- if .Values.adminCASecret }}
            - {name: grpc, containerPort: 8444}
            {{- end }}
            {{- if include "seawall.joined" . }}
            - {name: peers, containerPort: 8445}
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          readinessProbe:
            httpGet: {port: metrics, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
          # Patient, because a restart makes every client reconnect.
          livenessProbe:
            httpGet: {port: metrics, path: /livez}
            timeoutSeconds: 15
            failureThreshold: 8
          securityContext: {{- include "seawall.overlay" (list $context .Values.securityContext) | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/seawall}
            - {name: config, mountPath: /etc/seawall/config, readOnly: true}
            {{- if $audited }}
            - {name: audit, mountPath: /var/log/seawall}
            {{- end }}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/seawall/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- if .Values.frontProxyVolume }}
            - {name: front-proxy, mountPath: /etc/seawall/front-proxy, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
        {{- if not $persistent }}
        - name: data
          emptyDir: {}
        {{- end }}
        {{- if $audited }}
        - name: audit
          {{- .Values.mirror.auditVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
        {{- with .Values.frontProxyVolume }}
        - name: front-proxy
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if $persistent }}
  volumeClaimTemplates:
    - metadata:
        name: data
        labels: {{- include "seawall.labels" . | nindent 10 }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
  {{- end }}
