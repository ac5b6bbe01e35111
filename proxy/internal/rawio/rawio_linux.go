package rawio

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

const largeWrite = 8 << 10

// Wrap returns conn itself unless it is one of TCP.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	s := &socket{Conn: conn}
	s.reading.init("read", syscall.SYS_READ, raw.Read)
	s.writing.init("write", syscall.SYS_WRITE, raw.Write)
	return s
}

type socket struct {
	net.Conn
	reading, writing direction
}

// A direction keeps a call's arguments and results, which a closure would allocate each time.
type direction struct {
	sync.Mutex
	name string
	trap uintptr
	// poll calls attempt until that is done, and waits for the socket in between.
	poll    func(attempt func(fd uintptr) (done bool)) error
	attempt func(fd uintptr) (done bool)

	buffer []byte
	moved  uintptr
	errno  syscall.Errno
}

func (d *direction) init(name string, trap uintptr, poll func(func(uintptr) bool) error) {
	d.name, d.trap, d.poll = name, trap, poll
	d.attempt = func(fd uintptr) bool {
		for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
			d.moved, _, d.errno = syscall.RawSyscall(d.trap, fd, uintptr(unsafe.Pointer(&d.buffer[0])), uintptr(len(d.buffer)))
		}
		return d.errno != syscall.EAGAIN
	}
}

func (s *socket) move(d *direction, p []byte) (int, error) {
	d.buffer = p
	err := d.poll(d.attempt)
	d.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, &net.OpError{Op: d.name, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(d.name, d.errno)}
	case d.moved == 0:
		return 0, io.EOF
	}
	return int(d.moved), nil
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return s.Conn.Read(p)
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	return s.move(&s.reading, p)
}

func (s *socket) Write(p []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(p) >= largeWrite {
		return s.Conn.Write(p)
	}
	for written < len(p) && err == nil {
		var n int
		n, err = s.move(&s.writing, p[written:])
		written += n
	}
	return written, err
}
