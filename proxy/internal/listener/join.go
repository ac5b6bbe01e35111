package listener

import (
	"context"
	"errors"
	"net"
)

// Join returns one listener for the connections of all the sockets. Its address is the first's.
func Join(sockets []net.Listener) net.Listener {
	if len(sockets) == 1 {
		return sockets[0]
	}
	j := &joined{sockets: sockets, arrivals: make(chan arrival)}
	j.open, j.end = context.WithCancel(context.Background())
	for _, socket := range sockets {
		go j.passOn(socket)
	}
	return j
}

type joined struct {
	sockets  []net.Listener
	arrivals chan arrival
	open     context.Context
	end      context.CancelFunc
}

type arrival struct {
	conn net.Conn
	err  error
}

// passOn leaves errors to the caller of Accept, whose pauses then slow it too.
func (j *joined) passOn(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		select {
		case j.arrivals <- arrival{conn, err}:
		case <-j.open.Done():
			if err == nil {
				conn.Close()
			}
			return
		}
	}
}

func (j *joined) Accept() (net.Conn, error) {
	select {
	case a := <-j.arrivals:
		return a.conn, a.err
	case <-j.open.Done():
		return nil, net.ErrClosed
	}
}

func (j *joined) Close() (err error) {
	j.end()
	for _, socket := range j.sockets {
		err = errors.Join(err, socket.Close())
	}
	return err
}

func (j *joined) Addr() net.Addr { return j.sockets[0].Addr() }
