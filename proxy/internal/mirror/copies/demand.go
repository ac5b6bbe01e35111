package copies

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// These are the time constants of the two averages. A copy must be quick to open, and keep
	// its memory from one renewal of its clients' watches to the next.
	askedMemory, sparedMemory = 2 * time.Second, 5 * time.Minute
	// gatherTime is within how long the clients that open a copy must have come.
	gatherTime  = 30 * time.Second
	mostDemands = 4096
)

// A Use is a request, or a watch's events, that the apiserver has allowed. Nothing else counts,
// so no stranger can have a copy opened or kept.
type Use struct {
	Client exchange.Client
	// Storming stands for enough clients, since a fleet may share one user and one address.
	Storming bool
	// Cost is the apiserver's time for it. Direct says that a copy would not spare that.
	Cost   time.Duration
	Direct bool
	// Since is the revision that a watch resumes from, or zero.
	Since int64
}

// An average is a rate in seconds a second.
type average struct {
	rate    float64
	updated time.Time
}

func (a *average) at(now time.Time, memory time.Duration) float64 {
	return a.rate * math.Exp(-float64(now.Sub(a.updated))/float64(memory))
}

func (a *average) add(cost time.Duration, now time.Time, memory time.Duration) {
	a.rate, a.updated = a.at(now, memory)+float64(cost)/float64(memory), now
}

// A demand is the uses of one resource in one encoding, with or without a copy.
type demand struct {
	now exchange.Clock

	mu            sync.Mutex
	asked, spared average
	// clients has the latest few, and when each was seen.
	clients map[exchange.Client]time.Time
	stormed time.Time
	// wanted says that an observing seawall would have a copy open.
	wanted atomic.Bool
	// since is the earliest revision that a watch has resumed from, from sinceAt on.
	since   int64
	sinceAt time.Time
}

func (d *demand) add(use Use, fleetSize int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	if d.asked.add(use.Cost, now, askedMemory); !use.Direct {
		d.spared.add(use.Cost, now, sparedMemory)
	}
	if use.Storming {
		d.stormed = now
	}
	if use.Since != 0 && (use.Since < d.since || now.Sub(d.sinceAt) > gatherTime) {
		d.since, d.sinceAt = use.Since, now
	}
	// Twice as many are kept, so that the sorting is rare.
	if d.clients[use.Client] = now; len(d.clients) > 2*fleetSize {
		latest := slices.SortedFunc(maps.Keys(d.clients), func(a, b exchange.Client) int { return d.clients[b].Compare(d.clients[a]) })
		for _, earlier := range latest[fleetSize:] {
			delete(d.clients, earlier)
		}
	}
}

func (d *demand) hasClients(needed int, within time.Duration) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, seen := range d.clients {
		if d.now().Sub(seen) < within {
			needed--
		}
	}
	return needed <= 0 || d.now().Sub(d.stormed) < within
}

func (d *demand) rates() (asked, spared float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.asked.at(d.now(), askedMemory), d.spared.at(d.now(), sparedMemory)
}

func (d *demand) takeSince() (revision int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.now().Sub(d.sinceAt) <= gatherTime {
		revision = d.since
	}
	d.since, d.sinceAt = 0, time.Time{}
	return revision
}

type thresholds struct {
	clients int
	cost    time.Duration
}

// SetThresholds says how many clients, and how much apiserver time in each second, are worth a
// copy. It is idle with fewer than half as many clients.
func (s *Set) SetThresholds(clients int, cost time.Duration) {
	s.thresholds.Store(&thresholds{clients, cost})
}

func (s *Set) fleetSize() int { return s.thresholds.Load().clients }

// knownDemand may return nil. It needs the set's mutex, as does demandOf.
func (s *Set) knownDemand(key Key) *demand {
	if e := s.entries[key]; e != nil {
		return e.demand
	}
	d, _ := s.demands.Get(key)
	return d
}

// demandOf may return two demands for a key that is new, which loses a use or two.
func (s *Set) demandOf(key Key) *demand {
	d := s.knownDemand(key)
	if d == nil {
		d = &demand{now: s.config.Now, clients: map[exchange.Client]time.Time{}}
		s.demands.Set(key, d, 24*time.Hour)
	}
	return d
}

// Count adds to the demand for a copy.
func (s *Set) Count(key Key, use Use) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.demandOf(key).add(use, s.fleetSize())
}

// Counted reports whether a client is among those that could open a copy.
func (s *Set) Counted(key Key, client exchange.Client) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	d := s.knownDemand(key)
	if d == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.now().Sub(d.clients[client]) < gatherTime
}

// Wanted reports whether the demand is worth a copy.
func (s *Set) Wanted(key Key) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	d, needed := s.knownDemand(key), s.thresholds.Load()
	if d == nil {
		return false
	}
	asked, _ := d.rates()
	return asked >= needed.cost.Seconds() && d.hasClients(needed.clients, gatherTime)
}

// WouldBeOpen is for a seawall that opens no copy. It reports whether one would have opened, and not closed since.
func (s *Set) WouldBeOpen(key Key) bool {
	wanted := s.Wanted(key)
	s.mu.RLock()
	defer s.mu.RUnlock()
	d := s.knownDemand(key)
	if d == nil {
		return false
	}
	open := wanted || d.wanted.Load() && d.hasClients((s.fleetSize()+1)/2, idleAfter)
	d.wanted.Store(open)
	return open
}
