package limits

import (
	"net/http"
	"sync"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// An openLimit bounds the requests that one client has open, since each holds seawall's memory
// wherever it waits.
type openLimit struct {
	most    int
	refusal *status.Refusal

	mu   sync.Mutex
	open map[openKey]int
}

// Heartbeats and probes count apart, so that a client's other requests cannot cost it a lease or a restart.
type openKey struct {
	client exchange.Client
	level  exchange.Level
	probe  bool
}

func newOpenLimit(most int, refusal *status.Refusal) *openLimit {
	return &openLimit{most: most, refusal: refusal, open: map[openKey]int{}}
}

func (l *openLimit) serve(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	key := openKey{req.Client, req.Level, req.Kind == exchange.Probe}
	open := l.count(key, 1)
	defer l.count(key, -1)
	if open > l.most && req.Enforce(l.refusal.Reason) {
		l.refusal.Write(w, req)
		return
	}
	next(w, req)
}

func (l *openLimit) count(key openKey, change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.open[key] + change
	if l.open[key] = open; open == 0 {
		delete(l.open, key)
	}
	return open
}
