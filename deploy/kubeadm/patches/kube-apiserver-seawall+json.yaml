# For kubeadm's --patches. It moves the apiserver to loopback, and so leaves port 6443 of the
# node's address to seawall. The apiserver still advertises that address, which is how every
# client finds seawall. See docs/start/install.md.
- {op: add, path: /spec/containers/0/command/-, value: --bind-address=127.0.0.1}
# Turns off any mixed-version proxy. It dials the peers' advertised addresses, whatever their
# --peer-advertise flags say, and the seawalls there answer a front proxy with 401.
- {op: add, path: /spec/containers/0/command/-, value: --peer-ca-file=}
# Or the kubelet would probe through seawall, and kill the apiserver whenever seawall is down.
- {op: add, path: /spec/containers/0/startupProbe/httpGet/host, value: 127.0.0.1}
- {op: add, path: /spec/containers/0/livenessProbe/httpGet/host, value: 127.0.0.1}
- {op: add, path: /spec/containers/0/readinessProbe/httpGet/host, value: 127.0.0.1}
