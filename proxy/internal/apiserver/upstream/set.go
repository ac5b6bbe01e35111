package upstream

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/reload"
)

const (
	resolveInterval = 5 * time.Second
	resolveTimeout  = 3 * time.Second
	// retireAfter is how long a removed upstream keeps what is open on it.
	retireAfter = 2 * time.Minute
)

// Config sets up a Set.
type Config struct {
	Groups     []Group
	Kubeconfig func() *Kubeconfig
	// FrontProxy returns that certificate, or nil in tokens-only mode.
	FrontProxy func() *tls.Certificate
	Resolver   Resolver
	// Ramp is how long a new or returning upstream's traffic is paced.
	Ramp time.Duration
	// Windows has the bytes by which HTTP/2 windows may grow, or is nil.
	Windows *semaphore.Weighted
	Log     *slog.Logger
}

// A Set is all the upstreams. Set its exported fields before Run.
type Set struct {
	// OnHealth is told when an upstream's readiness changes.
	OnHealth func(*Upstream)
	// OnMembers is told when upstreams come or go, before new ones get traffic.
	OnMembers []func()
	// Tasks run once for each upstream, for as long as it is one.
	Tasks []func(context.Context, *Upstream)

	config  Config
	members atomic.Pointer[members]
	picks   atomic.Int64
	retries retryBudget
	metrics metrics
	// transportSecurity is nil until an upstream has been ready.
	transportSecurity atomic.Pointer[string]

	// Only Run's goroutine uses it, once that has begun.
	resolved map[string]resolution
}

type members struct {
	all     []*Upstream
	byGroup map[string][]*Upstream
}

type resolution struct {
	hosts  []string
	at     time.Time
	failed bool
}

// NewSet returns upstreams that count as ready until a probe says otherwise.
// Names are first resolved by Run.
func NewSet(config Config, registry prometheus.Registerer) (*Set, error) {
	s := &Set{config: config, OnHealth: func(*Upstream) {}, resolved: map[string]resolution{}}
	s.members.Store(new(members))
	s.replaceMembers(s.wanted(), health{unprobed: true})
	s.metrics = newMetrics(s, registry)
	return s, checkDistinct(config.Groups)
}

// All returns the upstreams. The slice is read only.
func (s *Set) All() []*Upstream { return s.members.Load().all }

// In returns a group's upstreams. The slice is read only.
func (s *Set) In(group string) []*Upstream { return s.members.Load().byGroup[group] }

// Groups returns the groups' names.
func (s *Set) Groups() (names []string) {
	for _, group := range s.config.Groups {
		names = append(names, group.Name)
	}
	return names
}

// Down reports whether no upstream is ready.
func (s *Set) Down() bool { return !anyReady(s.All()) }

// Gone reports whether every upstream is down or silent, and none is merely slow.
func (s *Set) Gone() bool {
	return !slices.ContainsFunc(s.All(), func(u *Upstream) bool {
		return u.Ready() || u.Unwell() && u.sockets.silence() < silentWithStandIn
	})
}

func anyReady(upstreams []*Upstream) bool { return slices.ContainsFunc(upstreams, (*Upstream).Ready) }

// Serving returns the group that takes a group's requests at present.
func (s *Set) Serving(group string) string {
	if anyReady(s.In(group)) {
		return group
	}
	if fallback := s.fallbackOf(group); anyReady(s.In(fallback)) {
		return fallback
	}
	return group
}

func (s *Set) fallbackOf(name string) string {
	for _, group := range s.config.Groups {
		if group.Name == name {
			return group.Fallback
		}
	}
	return ""
}

// hasStandIn reports whether u's traffic has somewhere else to go.
func (s *Set) hasStandIn(u *Upstream) bool {
	return slices.ContainsFunc(s.In(u.Group), func(other *Upstream) bool { return other != u && other.Ready() }) ||
		anyReady(s.In(s.fallbackOf(u.Group)))
}

// anySettled reports whether u's traffic has a stand-in that refuses none of it.
func (s *Set) anySettled(u *Upstream) bool {
	return slices.ContainsFunc(slices.Concat(s.In(u.Group), s.In(s.fallbackOf(u.Group))), func(other *Upstream) bool {
		return other != u && other.health.Load().state <= unwell && !other.ramp.refusing()
	})
}

// Run follows the upstreams' sources and health until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	start := func(upstreams []*Upstream) {
		for _, u := range upstreams {
			var membership context.Context
			membership, u.stop = context.WithCancel(ctx)
			for _, task := range s.Tasks {
				running.Go(func() { task(membership, u) })
			}
			running.Go(func() {
				s.watchHealth(membership, u)
				u.retire(ctx)
			})
		}
	}
	start(s.All())
	initial := health{unprobed: true} // those of the first lookup have been there all along
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		s.resolve(ctx)
		if added, changed := s.replaceMembers(s.wanted(), initial); changed {
			for _, listen := range s.OnMembers {
				listen()
			}
			start(added)
		}
		initial = health{state: starting, problem: "it is new, and not probed yet", missed: true}
	}, reload.Interval)
}

func (u *Upstream) retire(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retireAfter):
	}
	u.sockets.sever(func(*socket) bool { return true })
}

// resolve keeps a name's last addresses if it fails: the cluster's own DNS may
// be part of the outage.
func (s *Set) resolve(ctx context.Context) {
	current := map[string]resolution{}
	for _, group := range s.config.Groups {
		for _, address := range group.addresses() {
			if _, done := current[address.name]; done || !address.resolve {
				continue
			}
			known := s.resolved[address.name]
			if known.hosts == nil || time.Since(known.at) >= resolveInterval {
				attempt, cancel := context.WithTimeout(ctx, resolveTimeout)
				hosts, err := lookUp(attempt, s.config.Resolver, address.name)
				if cancel(); err == nil {
					known.hosts = hosts
				} else if !known.failed && ctx.Err() == nil {
					s.config.Log.Warn("cannot resolve an upstream's name; keeping its last addresses", "name", address.name, "error", err)
				}
				known.at, known.failed = time.Now(), err != nil
			}
			current[address.name] = known
		}
	}
	s.resolved = current
}

// wanted gives a host to the first group that names it.
func (s *Set) wanted() (wanted []member) {
	for _, group := range s.config.Groups {
		for _, address := range group.addresses() {
			hosts := []string{address.name}
			if address.resolve {
				hosts = s.resolved[address.name].hosts
			}
			for _, host := range hosts {
				m := member{group.Name, net.JoinHostPort(host, address.port), address.name}
				if len(wanted) < maxUpstreams && !slices.ContainsFunc(wanted, func(other member) bool { return other.host == m.host }) {
					wanted = append(wanted, m)
				}
			}
		}
	}
	return wanted
}

func (s *Set) replaceMembers(wanted []member, initial health) (added []*Upstream, changed bool) {
	old, next := s.All(), &members{byGroup: map[string][]*Upstream{}}
	for _, m := range wanted {
		var u *Upstream
		if i := slices.IndexFunc(old, func(u *Upstream) bool { return m == member{u.Group, u.Host, u.name} }); i >= 0 {
			u = old[i]
		} else {
			u = newUpstream(m, initial)
			added = append(added, u)
			s.config.Log.Info("upstream added", "upstream", u.Host, "group", u.Group)
		}
		next.all, next.byGroup[u.Group] = append(next.all, u), append(next.byGroup[u.Group], u)
	}
	s.members.Store(next)
	for _, u := range old {
		if !slices.Contains(next.all, u) {
			s.config.Log.Info("upstream removed", "upstream", u.Host, "group", u.Group)
			u.stop()
		}
	}
	return added, len(added) > 0 || len(old) != len(next.all)
}
