# A patch that sends a workload's in-cluster configuration to the chart's seawall, in any
# client library. Change "app" to the name of its container. See docs/start/managed.md.
spec:
  template:
    spec:
      containers:
        - name: app
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: seawall.seawall.svc}
            - {name: KUBERNETES_SERVICE_PORT, value: "443"}
          # Kubernetes mounts its own volume here only if there is none.
          volumeMounts:
            - {name: through-seawall, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        # The usual token and namespace, but the CA of seawall's certificate.
        - name: through-seawall
          projected:
            sources:
              # The apiserver extends only this lifetime, for clients that read their token once.
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - configMap: {name: seawall-ca, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
