package price

import (
	"hash/maphash"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// From largeSize on, an object's bytes cost more than the rest of a GET, and its
	// size is remembered.
	largeSize = int64(exchange.LightCost / exchange.CostPerByte)
	// largestObject bounds a claimed size, since etcd stores none larger.
	largestObject = 3 << 20
	// trustedReads of one object may be in flight before anything is known of its size.
	// A storm would otherwise be seconds of work ahead of its first answer.
	trustedReads = 3
	// No object takes readFearedFor to encode, so the first reads are then waiting, as for an authorizer.
	readFearedFor = time.Second
	// fearedLoad fills a core, even as a first load. Object counts lag by minutes, so they are no comfort.
	fearedLoad = 250 * time.Millisecond

	largeLifetime, smallLifetime = 10 * time.Minute, time.Minute
)

// sizes remembers large objects, and small ones that many have read at once.
type sizes struct {
	known *cache.Cache[target, objectSize]
	// reading counts reads and unmeasured loads in flight by their target's hash, so that none takes a lock.
	reading [1 << 14]atomic.Int32
	seed    maphash.Seed

	// mu keeps a read from starting to wait for a size that has just come.
	mu      sync.Mutex
	awaited *cache.Cache[readKey, *exchange.Estimate]
}

type readKey struct {
	object target
	format format
}

type objectSize struct {
	bytes int64
	// guessed says that it is from an answer that broke off.
	guessed bool
}

func newSizes(entries int) *sizes {
	return &sizes{known: cache.New[target, objectSize](entries), awaited: cache.New[readKey, *exchange.Estimate](entries / 8), seed: maphash.MakeSeed()}
}

func (s *sizes) of(object target) int64 {
	size, _ := s.known.Get(object)
	return size.bytes
}

func (s *sizes) readers(of target) *atomic.Int32 {
	return &s.reading[maphash.Comparable(s.seed, of)%uint64(len(s.reading))]
}

// fearLoad lets one unmeasured load of each collection pass for what it most likely costs. However
// wrong that is, those of all namespaces together return each object only once.
func (p *Pricer) fearLoad(req *exchange.Request) {
	load := req.Load
	if _, unmeasured := req.Price.LikelyWork(); !unmeasured {
		return
	}
	readers := p.sizes.readers(target{group: req.Info.APIGroup, resource: req.Info.Resource, namespace: req.Info.Namespace})
	leave := sync.OnceFunc(func() { readers.Add(-1) })
	load.OnDelivered(func(exchange.Delivery) { leave() })
	req.OnEnd(leave)
	if readers.Add(1) > 1 {
		req.Price.Feared = fearedLoad
	}
}

// fearRead has it wait for the size that one of the trusted reads finds.
func (s *sizes) fearRead(req *exchange.Request, object target) {
	k := readKey{object.clipped(), formatOf(req)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.known.Get(object); known {
		return
	}
	e, awaited := s.awaited.Get(k)
	if !awaited {
		e = new(exchange.Estimate)
	}
	s.awaited.Set(k, e, readFearedFor)
	req.Price.Estimate, req.Price.Feared, req.Price.FearedUntil = e, k.format.cost(largestObject), time.Now().Add(readFearedFor)
}

func (s *sizes) remember(object target, size objectSize, lifetime time.Duration) {
	object = object.clipped()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known.Set(object, size, lifetime)
	for f := range format(len(perByte)) {
		if e, awaited := s.awaited.Get(readKey{object, f}); awaited {
			e.Set(f.cost(size.bytes), true)
		}
	}
}

// Wrap puts the step that learns objects' sizes before next.
func (p *Pricer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Load != nil && !req.Observed() {
			p.fearLoad(req)
		}
		if req.Kind != exchange.Read && req.Kind != exchange.Write || req.Aggregated || !sized(req) {
			next(w, req)
			return
		}
		s, object := p.sizes, objectOf(req)
		several, complete := false, false
		if req.Kind == exchange.Read {
			readers := s.readers(object)
			defer readers.Add(-1)
			several = readers.Add(1) > trustedReads
			if _, known := s.known.Get(object); several && !known && !req.Observed() {
				s.fearRead(req, object)
			}
		}
		defer func() { s.learn(object, req, complete, several) }() // an answer that breaks off ends in a panic
		next(w, req)
		complete = true
	}
}

// sized leaves out what names no object.
func sized(req *exchange.Request) bool { return !req.Info.IsResourceRequest || req.Info.Name != "" }

// learn forgets a size only by its age, or the small answer to a request for metadata
// would make the whole object look cheap.
func (s *sizes) learn(object target, req *exchange.Request, complete, several bool) {
	large := req.Size >= largeSize
	if req.Status != http.StatusOK && req.Status != http.StatusNotFound || !large && (!several || !complete) {
		return
	}
	switch old, known := s.known.Get(object); {
	case !large && !known:
		s.remember(object, objectSize{}, smallLifetime)
	case !large:
	case complete && (old.guessed || req.Size >= old.bytes):
		s.remember(object, objectSize{bytes: req.Size}, largeLifetime)
	case !complete && (old.guessed || old.bytes == 0):
		s.remember(object, objectSize{max(old.bytes, min(req.Size, largestObject)), true}, largeLifetime)
	}
}
