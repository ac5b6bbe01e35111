{{- $secrets := dict "tls" .Values.tlsSecret "front-proxy" .Values.frontProxySecret "admin-ca" .Values.adminCASecret "etcd" .Values.etcd.secret -}}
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
      labels: {{- include "seawall.labels" . | nindent 8 }}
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
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "seawall.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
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
            {{- if .Values.etcd.servers }}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
