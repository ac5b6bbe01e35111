# Sends kubernetes.default to seawalls on port 8443. See docs/start/install.md for the order of steps.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kubernetes-seawall
  namespace: default
  labels:
    kubernetes.io/service-name: kubernetes
    endpointslice.kubernetes.io/managed-by: seawall.dev
addressType: IPv4
ports:
  - {name: https, port: 8443, protocol: TCP}
# Replace these with the nodes that run seawall. Nothing checks their health.
endpoints:
  - addresses: [192.0.2.11]
  - addresses: [192.0.2.12]
  - addresses: [192.0.2.13]
