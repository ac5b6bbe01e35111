# Keep people from freeing a volume that a node may still be writing to.
# Kubelets, controllers and break-glass are not at the level "people".
apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  - name: fence-nodes-and-attachments
    match:
      levels: [people]
      verbs: [delete] # deletecollection too
      apiGroups: ["", storage.k8s.io]
      resources: [nodes, volumeattachments]
    deny:
      message: &why >-
        A NotReady node may still be writing to its volumes, and a second writer destroys data.
        Power the machine off first, then use break-glass access.
  - name: fence-forced-pod-deletes
    match:
      levels: [people]
      apiGroups: [""]
      resources: [pods, pods/eviction]
      force: true
    deny:
      message: *why
