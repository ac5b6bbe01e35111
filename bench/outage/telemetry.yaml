# A telemetry agent for every node, whose cost grows with the size of the cluster. A hollow
# node runs no container, so "make cluster" sends the requests that the annotations ask for,
# with each pod's own token, for as long as that pod runs.
apiVersion: v1
kind: Namespace
metadata: {name: telemetry}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: agent, namespace: telemetry}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: telemetry-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: agent, namespace: telemetry}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: telemetry}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 50%}
  selector:
    matchLabels: {seawall.dev/agent: telemetry}
  template:
    metadata:
      labels: {seawall.dev/agent: telemetry}
      annotations:
        seawall.dev/list: /api/v1/pods
        seawall.dev/every: 1s
    spec:
      serviceAccountName: agent
      containers: [{name: agent, image: "agent:2.0"}]
