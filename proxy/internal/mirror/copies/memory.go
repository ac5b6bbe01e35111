package copies

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// ShareOf returns what all copies may take of a memory limit.
func ShareOf(limit int64) int64 { return limit / 5 * 2 }

// LimitFor returns the memory limit whose share is so many bytes.
func LimitFor(bytes int64) int64 { return bytes / 2 * 5 }

// Reservation estimates a copy from its resource's size in etcd, where built-in ones are protobuf.
func Reservation(key Key, stored int64) int64 {
	if key.Encoding == wire.JSON && follow.BuiltIn(key.Resource.GroupVersion()) {
		stored *= 2 // a cautious guess
	}
	return stored + stored/3 + store.LeastRingBytes
}

// shortFor is how long requests may be refused for memory before a copy gives way. It outlasts a burst, and
// the collection that shows what the last copy has freed.
const shortFor = 10 * time.Second

var errGaveWay = fmt.Errorf("%w: seawall was refusing requests for lack of memory", follow.ErrTooLarge)

// A copy displaces others only if it spares the apiserver this many times as much as they do,
// or two of like worth would keep loading in turn.
const displacement = 2

// A holding is a copy's memory, and what it spares the apiserver. A listed one is worth any.
type holding struct {
	entry *Entry
	bytes int64
	worth float64
}

func (e *Entry) holding() holding {
	h := holding{entry: e, bytes: e.reserved.Load(), worth: math.Inf(1)}
	if !e.set.config.Choice.Lists(e.key.Resource.GroupResource()) {
		_, h.worth = e.demand.rates()
	}
	return h
}

// holdings returns those of all copies but one, the least worth for a byte first, and their bytes.
func (s *Set) holdings(but *Entry) (all []holding, bytes int64) {
	for _, e := range s.entries {
		if h := e.holding(); e != but && !e.evicted && h.bytes > 0 {
			all, bytes = append(all, h), bytes+h.bytes
		}
	}
	slices.SortFunc(all, func(a, b holding) int {
		return cmp.Or(cmp.Compare(a.worth/float64(a.bytes), b.worth/float64(b.bytes)), cmp.Compare(b.bytes, a.bytes))
	})
	return all, bytes
}

// roomFor returns the copies that must go for e to have so many bytes.
func (s *Set) roomFor(e *Entry, bytes int64) (displaced []*Entry, possible bool) {
	others, held := s.holdings(e)
	worth, lost := e.holding().worth, 0.0
	for _, other := range others {
		if held+bytes > s.config.Memory && displacement*(lost+other.worth) < worth {
			displaced, held, lost = append(displaced, other.entry), held-other.bytes, lost+other.worth
		}
	}
	return displaced, held+bytes <= s.config.Memory
}

func (e *Entry) evict(cause error) {
	e.evicted = true
	e.stop(cause)
}

// reserve refuses only a copy that is opening. Among open ones, shrink chooses.
func (e *Entry) reserve(bytes int64) bool {
	s := e.set
	if s.reserved.Add(bytes-e.reserved.Swap(bytes)) <= s.config.Memory || bytes == 0 || e.State() == Open {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	displaced, possible := s.roomFor(e, bytes)
	if !possible || e.evicted {
		return false
	}
	for _, other := range displaced {
		other.evict(follow.ErrTooLarge)
	}
	return true
}

// shrink drops a copy if they have outgrown their share, or if clients need the memory.
func (s *Set) shrink() {
	all, _ := s.holdings(nil)
	open, held := slices.DeleteFunc(all, func(h holding) bool { return h.entry.State() != Open }), int64(0)
	for _, h := range open {
		held += h.bytes
	}
	// A small copy would not end a shortage.
	large := slices.IndexFunc(open, func(h holding) bool { return h.bytes >= s.config.Memory/8 })
	switch {
	case held > s.config.Memory:
		open[0].entry.evict(follow.ErrTooLarge)
	case !s.config.MemoryShort() || large < 0:
		s.calm = time.Now()
	case time.Since(s.calm) > shortFor:
		open[large].entry.evict(errGaveWay)
		s.calm = time.Now()
	}
}

// nowFits reports whether a copy that was too large is worth another try. Its size is known only
// as far as it came, and each try costs a LIST, so there must be a quarter more room.
func (s *Set) nowFits(e *Entry) bool {
	stand := e.stand.Load()
	if stand.state != TooLarge || stand.needed > s.config.Memory || errors.Is(stand.problem, errGaveWay) {
		return false
	}
	_, possible := s.roomFor(e, min(stand.needed+stand.needed/4, s.config.Memory))
	return possible
}

// wantedLimit returns a memory limit within which the copies that are too large would fit beside the
// others, or zero if there is none such.
func (s *Set) wantedLimit() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var wanted int64
	for key, e := range s.entries {
		if stand := e.stand.Load(); stand.state == TooLarge && !e.overFor(0) {
			wanted += max(stand.needed, Reservation(key, s.config.StoredBytes(key.Resource.GroupResource())))
		}
	}
	if wanted == 0 {
		return 0
	}
	wanted = max(wanted+s.reserved.Load(), s.config.Memory)
	return LimitFor(wanted + wanted/4) // as nowFits has it
}
