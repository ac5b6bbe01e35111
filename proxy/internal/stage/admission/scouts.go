package admission

import (
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// scoutWait is how long a load waits to hear what its like costs. It covers the time
// that a consistent read may sit idle.
const scoutWait = 250 * time.Millisecond

// A collection is one resource, in one namespace or in all.
type collection struct{ group, resource, namespace string }

// scouts lets one unmeasured load of each collection pass for a light one. However
// wrong that is, the scouts of all namespaces together return each object only once.
type scouts struct {
	mu  sync.Mutex
	out map[collection]chan struct{}
}

// send makes a load the scout, if it is unmeasured and probably light. Call back when it
// is measured or over; it is nil for any other load.
func (s *scouts) send(req *exchange.Request) (back func()) {
	back, other := s.try(req)
	if other == nil || req.Observed() {
		return back
	}
	start := time.Now()
	timeout := time.NewTimer(scoutWait)
	defer timeout.Stop()
	defer func() { req.Waited(time.Since(start), "queue-light-loads") }()
	for other != nil {
		select {
		case <-other:
			back, other = s.try(req)
		case <-timeout.C:
			return nil
		case <-req.Context().Done():
			return nil
		}
	}
	return back
}

func (s *scouts) try(req *exchange.Request) (back func(), other <-chan struct{}) {
	if guess, unmeasured := req.Load.Guess(); !unmeasured || guess >= exchange.HeavyCost {
		return nil, nil
	}
	k := collection{req.Info.APIGroup, req.Info.Resource, req.Info.Namespace}
	s.mu.Lock()
	defer s.mu.Unlock()
	if other, ok := s.out[k]; ok {
		return nil, other
	}
	returned := make(chan struct{})
	s.out[k] = returned
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.out, k)
		close(returned)
	}), nil
}
