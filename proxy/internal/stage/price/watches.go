package price

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// openingCost is what setting a watch up takes.
	openingCost = 4 * exchange.LightCost
	// A watcher with a selector is shown every event and sent few, so it counts as one
	// part, and one without as wholeWatcher parts.
	wholeWatcher = 10
	// feedLifetime is how long the price of a watch outlasts its last events.
	feedLifetime = 2 * time.Minute
)

// An audience counts the open watches that the apiserver has allowed, by what they watch.
type audience struct {
	mu       sync.RWMutex
	watchers map[target]int
}

func (a *audience) add(watched target, parts int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watchers[watched] += parts
	if a.watchers[watched] == 0 {
		delete(a.watchers, watched)
	}
}

// of returns how many watchers a change to an object wakes.
func (a *audience) of(object target) float64 {
	watched := target{group: object.group, resource: object.resource}
	a.mu.RLock()
	defer a.mu.RUnlock()
	parts := a.watchers[watched]
	if object.namespace != "" {
		watched.namespace = object.namespace
		parts += a.watchers[watched]
	}
	if object.name != "" {
		watched.name = object.name
		parts += a.watchers[watched]
	}
	return float64(parts) / wholeWatcher
}

// Watches with one key are taken to be sent as much.
type feedKey struct {
	collection target
	scope      exchange.Scope
	selectors  string
}

func (p *Pricer) priceWatch(req *exchange.Request) {
	if !req.Info.IsResourceRequest {
		return
	}
	watched := target{group: req.Info.APIGroup, resource: req.Info.Resource, namespace: req.Info.Namespace}.clipped()
	k := feedKey{watched, req.Scope, exchange.Clip(strings.Join(req.FieldKeys, ",") + ";" + strings.Join(req.LabelKeys, ","))}
	if req.Load == nil {
		req.Price.Answer = openingCost
		if e, ok := p.feeds.Get(k); ok {
			req.Price.Events = e.value()
		}
	}
	followed := false
	req.OnResponse(func(response *http.Response) {
		if response.StatusCode/100 <= 2 && !followed {
			followed = true
			p.followWatch(req, k)
		}
	})
}

// followWatch is only for one that the apiserver answers, since the mirror's cost it nothing.
func (p *Pricer) followWatch(req *exchange.Request, k feedKey) {
	w := &watcher{pricer: p, key: k}
	req.OnEvents(w.learn)
	parts := partsOf(req)
	if parts == 0 {
		return
	}
	if req.Scope == exchange.ObjectScope {
		w.name = exchange.Clip(cmp.Or(req.Info.Name, req.SelectedName))
	}
	w.count(parts)
	req.OnEnd(func() { w.count(-parts) })
}

func partsOf(req *exchange.Request) int {
	switch {
	case req.Scope == exchange.NodeScope:
		return 0 // an index finds the one node's
	case req.Scope == exchange.ObjectScope, len(req.FieldKeys) == len(req.NegatedFieldKeys) && len(req.LabelKeys) == len(req.NegatedLabelKeys):
		return wholeWatcher
	default:
		return 1
	}
}

// A watcher is one watch, while it is in the audience.
type watcher struct {
	pricer  *Pricer
	key     feedKey
	name    string
	learned time.Time
}

func (w *watcher) count(parts int) {
	watched := w.key.collection
	watched.name = w.name
	w.pricer.audience.add(watched, parts)
}

func (w *watcher) learn(events exchange.Events) {
	p, now := w.pricer, w.pricer.config.Now()
	if events.PerMinute < exchange.LightCost || now.Sub(w.learned) < time.Second {
		return
	}
	w.learned = now
	p.learning.Lock()
	defer p.learning.Unlock()
	e, ok := p.feeds.Get(w.key)
	if !ok {
		e = new(estimate)
	}
	e.update(events.PerMinute, false, now)
	p.feeds.Set(w.key, e, feedLifetime)
}
