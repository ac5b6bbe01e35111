package service

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

// SocketName is the admin socket's name in the data directory.
const SocketName = "admin.sock"

// ListenSocket opens the admin socket in place of any that a crash left. Open
// the store first: its lock shows that no other seawall is listening there.
func ListenSocket(dir string) (net.Listener, error) {
	path := filepath.Join(dir, SocketName)
	if room := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > room {
		return nil, fmt.Errorf("%s is longer than the %d bytes that a socket's path may have; choose a shorter directory", path, room)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// A localAccount is who the kernel says connected. The socket's mode alone would
// leave a gap between its creation and its chmod.
type localAccount struct {
	uid  int
	name string
}

func (localAccount) AuthType() string { return "local account" }

func (l localAccount) administrator() (string, error) {
	if l.uid != 0 && l.uid != os.Geteuid() {
		return "", status.Error(codes.PermissionDenied, "the admin socket is only for root and the account that runs seawall")
	}
	return l.name + " (admin socket)", nil
}

// socketCredentials are gRPC's local ones, with a handshake that names the peer's account.
type socketCredentials struct {
	credentials.TransportCredentials
}

func (socketCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, nil, errors.New("not a Unix socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var account localAccount
	if controlErr := raw.Control(func(fd uintptr) { account.uid, err = peerUID(int(fd)) }); controlErr != nil || err != nil {
		return nil, nil, errors.Join(controlErr, err)
	}
	account.name = "uid " + strconv.Itoa(account.uid)
	if known, err := user.LookupId(strconv.Itoa(account.uid)); err == nil {
		account.name = known.Username
	}
	return conn, account, nil
}
