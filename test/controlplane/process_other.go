//go:build !linux

package controlplane

import "syscall"

// dieWithParent leaves the child in the parent's process group. Without a
// parent-death signal, that at least lets Ctrl-C reach it.
func dieWithParent() *syscall.SysProcAttr { return nil }
