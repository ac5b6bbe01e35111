# When the control plane is overloaded, healthy nodes look dead. These budgets
# keep a health checker from replacing every node.
apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  # A limit would count all of a collection as one request.
  - name: nodes-one-at-a-time
    match:
      verbs: [deletecollection]
      apiGroups: ["", cluster.x-k8s.io]
      resources: [nodes, machines]
    deny:
      message: Delete Nodes and Machines by name, so that each counts against its budget.
  - name: pace-node-deletes
    match:
      verbs: [delete]
      apiGroups: [""]
      resources: [nodes]
    limit: {per: rule, requests: 5, every: 10m}
  - name: pace-machine-deletes
    match:
      verbs: [delete]
      apiGroups: [cluster.x-k8s.io]
      resources: [machines]
    limit: {per: rule, requests: 5, every: 10m}
