// Package packets lets the kernel join a write with the next one. Sending a packet
// and waking its reader cost more than all of seawall's checks.
//
// Nothing is buffered here. What the kernel holds back is sent with the next write,
// on closing, or after 200 ms at the latest, so deadlines and errors are unchanged.
package packets

import (
	"net"
	"syscall"
)

// WriteStart writes what is known to be followed by more.
func WriteStart(conn net.Conn, p []byte) (int, error) {
	sent := 0
	if socket, ok := conn.(syscall.Conn); ok && moreFollows != 0 {
		if raw, err := socket.SyscallConn(); err == nil {
			// Whatever goes wrong goes wrong again below, and is reported there.
			_ = raw.Write(func(fd uintptr) bool {
				sent, _ = syscall.SendmsgN(int(fd), p, nil, nil, moreFollows)
				return true
			})
		}
	}
	if sent == len(p) {
		return sent, nil
	}
	rest, err := conn.Write(p[sent:])
	return sent + rest, err
}
