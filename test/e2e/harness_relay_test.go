package e2e

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// A relay passes TCP on to a server. To seawall it is one more apiserver, which
// starts and stops in no time.
type relay struct {
	controlplane.Endpoint
	target      string
	connections atomic.Int64
	// hangsUp closes new connections, as a balancer does that has no backend.
	hangsUp atomic.Bool
}

// newRelay returns one that refuses connections until it is started.
func newRelay(t *testing.T, to controlplane.Endpoint) *relay {
	t.Helper()
	address, err := controlplane.FreeAddress()
	check(t, err)
	return &relay{Endpoint: controlplane.Endpoint{URL: "https://" + address, CAPEM: to.CAPEM}, target: to.Address()}
}

func startRelay(t *testing.T, to controlplane.Endpoint) *relay {
	t.Helper()
	r := newRelay(t, to)
	r.start(t)
	return r
}

// start returns a function that also breaks its connections, as a crash would.
func (r *relay) start(t *testing.T) (stop context.CancelFunc) {
	t.Helper()
	listener, err := net.Listen("tcp", r.Address())
	check(t, err)
	running, stop := context.WithCancel(t.Context())
	context.AfterFunc(running, func() { listener.Close() })
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			r.connections.Add(1)
			go r.pass(running, in)
		}
	}()
	return stop
}

func (r *relay) pass(running context.Context, in net.Conn) {
	defer in.Close()
	if r.hangsUp.Load() {
		return
	}
	out, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer context.AfterFunc(running, func() { out.Close() })()
	go func() {
		defer out.Close()
		_, _ = io.Copy(out, in) // however it ends, both sides close
	}()
	_, _ = io.Copy(in, out)
}

// labels select seawall's series about it.
func (r *relay) labels() labels { return labels{"upstream": r.Address()} }
