# The values and the StatefulSet of chart 0.1.0, to upgrade from. Do not update them.
apiVersion: v2
name: seawall
description: A proxy that keeps kube-apiserver usable when its clients turn on it
type: application
version: 0.1.0
