package price

import (
	"hash/maphash"
	"net/http"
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

	largeLifetime, smallLifetime = 10 * time.Minute, time.Minute
)

// sizes remembers large objects, and small ones that many have read at once.
type sizes struct {
	known *cache.Cache[target, objectSize]
	// reading counts reads in flight by their object's hash, so that none takes a lock.
	reading [1 << 14]atomic.Int32
	seed    maphash.Seed
}

type objectSize struct {
	bytes int64
	// guessed says that it is from an answer that broke off.
	guessed bool
}

func newSizes(entries int) *sizes {
	return &sizes{known: cache.New[target, objectSize](entries), seed: maphash.MakeSeed()}
}

func (s *sizes) of(object target) int64 {
	size, _ := s.known.Get(object)
	return size.bytes
}

// Wrap puts the step that learns objects' sizes before next.
func (p *Pricer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Kind != exchange.Read && req.Kind != exchange.Write || !priced(req) || !sized(req) {
			next(w, req)
			return
		}
		s, object := p.sizes, objectOf(req)
		crowded, complete := false, false
		if req.Kind == exchange.Read {
			readers := &s.reading[maphash.Comparable(s.seed, object)%uint64(len(s.reading))]
			defer readers.Add(-1)
			crowded = readers.Add(1) > trustedReads
			if _, known := s.known.Get(object); crowded && !known {
				req.Price.Feared = bytesCost(largestObject)
			}
		}
		defer func() { s.learn(object, req, complete, crowded) }() // an answer that breaks off ends in a panic
		next(w, req)
		complete = true
	}
}

// sized leaves out what names no object, and the discovery and OpenAPI documents, which
// are served ready made.
func sized(req *exchange.Request) bool {
	if req.Info.IsResourceRequest {
		return req.Info.Name != ""
	}
	return req.Info.Path == "/metrics"
}

// learn forgets a size only by its age, or the small answer to a request for metadata
// would make the whole object look cheap.
func (s *sizes) learn(object target, req *exchange.Request, complete, crowded bool) {
	large := req.Size >= largeSize
	if req.Status != http.StatusOK && req.Status != http.StatusNotFound || !large && (!crowded || !complete) {
		return
	}
	switch old, known := s.known.Get(object); {
	case !large && !known:
		s.known.Set(object.clipped(), objectSize{}, smallLifetime)
	case !large:
	case complete && (old.guessed || req.Size >= old.bytes):
		s.known.Set(object.clipped(), objectSize{bytes: req.Size}, largeLifetime)
	case !complete && (old.guessed || old.bytes == 0):
		s.known.Set(object.clipped(), objectSize{max(old.bytes, min(req.Size, largestObject)), true}, largeLifetime)
	}
}
