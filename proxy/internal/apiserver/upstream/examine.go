package upstream

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// Resolve looks the names up once, for a set that is never Run. It returns those
// that have no address.
func (s *Set) Resolve(ctx context.Context) (unresolved []string) {
	s.resolve(ctx)
	s.replaceMembers(s.wanted(), health{unprobed: true})
	for name, resolution := range s.resolved {
		if resolution.failed {
			unresolved = append(unresolved, name)
		}
	}
	slices.Sort(unresolved)
	return unresolved
}

// A Fault is the way in which a health probe failed.
type Fault uint8

// The faults.
const (
	NoFault Fault = iota
	NoAnswer
	NotReady
	RefusesSeawall
	IsSeawall
)

// Examine sends u one health probe, and leaves its state as it is.
func (s *Set) Examine(ctx context.Context, u *Upstream) (Fault, error) {
	switch err := s.probe(ctx, u); {
	case err == nil:
		return NoFault, nil
	case errors.Is(err, errLoop):
		return IsSeawall, err
	case errors.Is(err, errNoVerdict):
		return RefusesSeawall, err
	case errors.Is(err, errFailing):
		return NotReady, err
	default:
		return NoAnswer, err
	}
}

// Only returns a set, never to be Run, that sends everything to u.
func (s *Set) Only(u *Upstream) *Set {
	only := &Set{config: s.config, metrics: s.metrics, OnHealth: func(*Upstream) {}}
	only.config.Groups = nil
	all := []*Upstream{u}
	only.members.Store(&members{all: all, byGroup: map[string][]*Upstream{exchange.DefaultGroup: all}})
	return only
}

// Direct returns a transport to u that presents c, and passes no seawall. It
// trusts what seawall trusts, whatever cluster c's own kubeconfig names.
func (s *Set) Direct(u *Upstream, c Credential) http.RoundTripper {
	trusted, config := s.config.Kubeconfig().own, c.Config()
	config.CAData, config.ServerName = trusted.CAData, trusted.ServerName
	return u.ownTransport(&Kubeconfig{own: config}, own)
}

// Close ends the connections of a set that was never Run.
func (s *Set) Close() {
	for _, u := range s.All() {
		u.sockets.sever(func(*socket) bool { return true })
	}
}
