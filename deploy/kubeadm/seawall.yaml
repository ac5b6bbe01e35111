# A static pod. It uses only the node's files and network, so the kubelet can
# start it with no apiserver, DNS or network plugin. See docs/start/install.md.
apiVersion: v1
kind: Pod
metadata:
  name: seawall
  namespace: kube-system
  labels:
    app.kubernetes.io/name: seawall
    tier: control-plane
spec:
  hostNetwork: true
  dnsPolicy: Default
  automountServiceAccountToken: false
  # The kubelet cannot look the class up, so its value is given too.
  priorityClassName: system-node-critical
  priority: 2000001000
  terminationGracePeriodSeconds: 40 # draining takes up to 30 s
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: seawall
      image: SEAWALL_IMAGE
      imagePullPolicy: IfNotPresent
      args:
        - serve
        - --listen=:8443
        - --metrics-listen=127.0.0.1:8080
        - --upstream=file:///etc/seawall/upstreams
        - --private-upstreams=false
        - --kubeconfig=/etc/seawall/seawall.conf
        - --tls-cert-file=/etc/seawall/tls.crt
        - --tls-private-key-file=/etc/seawall/tls.key
        - --client-ca-file=/etc/seawall/ca.crt
        - --proxy-client-cert-file=/etc/seawall/front-proxy.crt
        - --proxy-client-key-file=/etc/seawall/front-proxy.key
        - --data-dir=/var/lib/seawall
        - --mirror=auto # copies what deploy/rbac-mirror.yaml grants
        - --observe # remove to enforce
      # Three replicas of this size hold about 5,000 nodes, and "seawall doctor" says how much
      # the cluster needs. No CPU limit: throttling would delay every heartbeat.
      resources:
        requests: {cpu: 250m, memory: 512Mi}
        limits: {memory: 4Gi}
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 8080, path: /readyz}
        periodSeconds: 2
        timeoutSeconds: 5
      # Patient, because a restart makes every client reconnect.
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8080, path: /livez}
        timeoutSeconds: 15
        failureThreshold: 8
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/seawall, readOnly: true}
        - {name: data, mountPath: /var/lib/seawall}
  # The kubelet would create these as root, which seawall cannot write.
  volumes:
    - name: config
      hostPath: {path: /etc/seawall, type: Directory}
    - name: data
      hostPath: {path: /var/lib/seawall, type: Directory}
