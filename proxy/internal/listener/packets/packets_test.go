package packets

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func connected(t *testing.T) (near, far net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, dialErr := net.Dial("tcp", listener.Addr().String())
	far, acceptErr := listener.Accept()
	if err := errors.Join(dialErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func TestWhatIsHeldBackArrivesEvenIfNothingFollows(t *testing.T) {
	for _, size := range []int{50, 16 << 20} { // the second is more than a socket takes at once
		for _, closing := range []bool{false, true} {
			near, far := connected(t)
			want, got := make([]byte, size), make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(want)
			written := make(chan error)
			go func() {
				_, err := WriteStart(near, want)
				if closing {
					near.Close()
				}
				written <- err
			}()
			_ = far.SetReadDeadline(time.Now().Add(time.Minute))
			_, err := io.ReadFull(far, got)
			if err := errors.Join(err, <-written); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%d bytes, closing %v: they differ, or %v", size, closing, err)
			}
		}
	}
}

func TestErrorsAreThoseOfAWrite(t *testing.T) {
	near, _ := connected(t)
	_ = near.SetWriteDeadline(time.Now().Add(-time.Second))
	if n, err := WriteStart(near, []byte("late")); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %d, %v", n, err)
	}
	near.Close()
	if n, err := WriteStart(near, []byte("closed")); n != 0 || !errors.Is(err, net.ErrClosed) {
		t.Errorf("once closed: %d, %v", n, err)
	}
}
