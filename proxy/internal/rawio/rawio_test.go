package rawio

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func connect(t *testing.T) (wrapped net.Conn, plain *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, dialErr := net.Dial("tcp", listener.Addr().String())
	if dialErr != nil {
		t.Fatal(dialErr)
	}
	if plain, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); plain.Close() })
	return Wrap(near), plain
}

func TestMoreThanTheKernelHoldsComesBackWhole(t *testing.T) {
	wrapped, plain := connect(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		all := make([]byte, len(sent))
		_, _ = io.ReadFull(plain, all)
		_, _ = plain.Write(all)
		plain.Close()
	}()
	for piece := range slices.Chunk(sent, 7001) {
		if n, err := wrapped.Write(piece); n != len(piece) || err != nil {
			t.Fatalf("wrote %d bytes: %v", n, err)
		}
	}
	if got, err := io.ReadAll(wrapped); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}

func TestAReadEndsWithTheUsualErrors(t *testing.T) {
	for want, cause := range map[error]func(net.Conn, *net.TCPConn) error{
		io.EOF:                 func(_ net.Conn, far *net.TCPConn) error { return far.Close() },
		syscall.ECONNRESET:     func(_ net.Conn, far *net.TCPConn) error { return errors.Join(far.SetLinger(0), far.Close()) },
		net.ErrClosed:          func(near net.Conn, _ *net.TCPConn) error { return near.Close() },
		os.ErrDeadlineExceeded: func(near net.Conn, _ *net.TCPConn) error { return near.SetReadDeadline(time.Now()) },
	} {
		wrapped, plain := connect(t)
		go func() { _ = cause(wrapped, plain) }()
		if _, err := wrapped.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
