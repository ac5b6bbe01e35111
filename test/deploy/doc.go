// Package deploy checks what deploy ships, and the pages that describe it,
// against a real apiserver, the real seawall, helm and promtool.
//
// No kubelet or systemd runs, so the tests do their part: they lay out a
// manifest's files in a temporary directory and start seawall with its arguments.
package deploy
