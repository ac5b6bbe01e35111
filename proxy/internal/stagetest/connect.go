package stagetest

import (
	"net"
	"net/http"
)

// Connect returns a connection to server that works on virtual time.
func Connect(server *http.Server) net.Conn {
	near, far := net.Pipe()
	_ = server.Serve(&oneConnection{conn: far}) // it returns once the connection is being served
	return near
}

type oneConnection struct {
	net.Listener
	conn net.Conn
}

func (l *oneConnection) Close() error { return nil }

func (l *oneConnection) Accept() (conn net.Conn, _ error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

// Pipes is a listener that always has one more connection, on which nothing is sent.
type Pipes struct{ net.Listener }

// Accept implements net.Listener.
func (Pipes) Accept() (net.Conn, error) {
	_, far := net.Pipe()
	return far, nil
}
