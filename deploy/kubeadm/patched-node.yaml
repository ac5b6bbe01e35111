# Goes after the cluster's ClusterConfiguration, since kubeadm does not take --patches
# together with --config. See docs/start/install.md.
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "NODE_ADDRESS"}
patches: {directory: /etc/kubernetes/patches}
