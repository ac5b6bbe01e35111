// Package upstream keeps the connections to the apiservers and spreads requests
// over them.
//
// A forwarded request travels either with no certificate or with the front
// proxy's. Seawall's own identity is on other connections, which only its own
// requests use.
//
// Slow is not dead. An upstream that fails its probes is avoided while another
// is ready, and is still used when none is. Only one that refuses connections,
// is starting, or leads back to seawall gets nothing.
package upstream

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// An Upstream is one apiserver.
type Upstream struct {
	// Host is the host and port that are dialled.
	Host  string
	Group string
	// name is the one that its certificate must have.
	name string

	health  atomic.Pointer[health]
	judging sync.Mutex
	wake    chan struct{} // asks for a probe now
	stop    context.CancelFunc

	sockets    sockets
	transports atomic.Pointer[transports]
	ramp       ramp

	cost                           atomic.Int64 // of the work outstanding
	picked                         atomic.Int64 // when it last was, so that equals take turns
	outstanding, watches, requests atomic.Int64
}

type state uint8

const (
	ready    state = iota
	unwell         // it fails its probe, but may still answer
	down           // it refuses connections
	starting       // it forbids everyone until it has loaded RBAC
	looped         // it is a seawall
)

type health struct {
	state   state
	problem string
	since   time.Time
	// missed says that its traffic has gone elsewhere, or nowhere.
	missed   bool
	unprobed bool
}

func newUpstream(m member, initial health) *Upstream {
	u := &Upstream{Host: m.host, Group: m.group, name: m.name, wake: make(chan struct{}, 1), stop: func() {}}
	initial.since = time.Now()
	u.health.Store(&initial)
	u.sockets.heard()
	return u
}

// Ready reports whether the upstream passed its last health probe.
func (u *Upstream) Ready() bool { return u.health.Load().state == ready }

// Unwell reports whether it fails its probe, but may still answer.
func (u *Upstream) Unwell() bool { return u.health.Load().state == unwell }

// Problem says why the upstream is not ready.
func (u *Upstream) Problem() string { return u.health.Load().problem }

// Outstanding counts the requests that it has yet to answer.
func (u *Upstream) Outstanding() int { return int(u.outstanding.Load()) }

// Watches counts those that are open on it.
func (u *Upstream) Watches() int { return int(u.watches.Load()) }

func (u *Upstream) probeNow() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}
