//go:build darwin || freebsd

package service

import "golang.org/x/sys/unix"

func peerUID(socket int) (int, error) {
	peer, err := unix.GetsockoptXucred(socket, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}
