//go:build !linux

package rawio

import "net"

// Wrap returns conn, since only Linux promises stable system calls.
func Wrap(conn net.Conn) net.Conn { return conn }
