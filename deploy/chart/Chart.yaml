apiVersion: v2
name: seawall
description: A proxy that keeps kube-apiserver usable when its clients turn on it
type: application
version: 0.2.0
