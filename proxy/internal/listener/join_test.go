package listener

import (
	"errors"
	"net"
	"testing"
)

func TestJoinedSocketsAcceptAndCloseTogether(t *testing.T) {
	var sockets []net.Listener
	for range 2 {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		sockets = append(sockets, socket)
	}
	all := Join(sockets)
	for _, socket := range sockets {
		client, err := net.Dial("tcp", socket.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		server, err := all.Accept()
		if err != nil || server.LocalAddr().String() != socket.Addr().String() {
			t.Fatalf("a client of %s: %v, %v", socket.Addr(), server, err)
		}
		server.Close()
	}
	if err := all.Close(); err != nil {
		t.Error(err)
	}
	for _, closed := range append(sockets, all) {
		if _, err := closed.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("after Close, %s gave %v", closed.Addr(), err)
		}
	}
}
