package upstream

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/h2"
)

// Why a request was given to no upstream.
var (
	ErrNoneReady = errors.New("no apiserver is ready")
	ErrRamping   = errors.New("the apiserver has just come back, and its traffic is being raised gradually")
)

var hop = []string{"1"}

// A Route says where and how a request may travel.
type Route struct {
	// FrontProxy presents the front-proxy certificate. Only a request that
	// asserts a certificate user may set it.
	FrontProxy bool
	Class      ConnectionClass
	Group      string

	Kind  exchange.Kind
	Level exchange.Level
	Cost  time.Duration
	// Repeatable says that sending it twice changes nothing.
	Repeatable bool
	// Unhindered has it tried even on an upstream that is down, starting or ramping.
	Unhindered bool
}

// NeverSent reports whether err proves that a request reached no apiserver.
func NeverSent(err error) bool {
	_, undialled := errors.AsType[dialError](err)
	return undialled || errors.Is(err, ErrNoneReady) || errors.Is(err, ErrRamping) || errors.Is(err, h2.ErrUnprocessed)
}

// Forward sends a request, whose URL it completes. What was never sent moves on
// to another upstream, and so does, once, a read that got no answer.
func (s *Set) Forward(r *http.Request, route Route) (*http.Response, error) {
	if route.Kind != exchange.Stream { // a pod that is proxied to may pass headers on to a seawall
		r.Header[exchange.HopHeader] = hop
	}
	u, err := s.pick(&route, nil)
	if err != nil {
		return nil, err
	}
	s.retries.earn()
	var tried []*Upstream
	for repeated := false; ; {
		response, err := s.send(r, &route, u)
		if err == nil || r.Context().Err() != nil {
			return response, err
		}
		if !errors.Is(err, errNoHTTP2) {
			s.failed(u, err)
			tried = append(tried, u)
		}
		next, _ := s.pick(&route, tried)
		if next == nil || r.Body != nil && r.GetBody == nil {
			return nil, err
		}
		if !NeverSent(err) {
			if repeated || !route.Repeatable || !s.mayRetry() {
				return nil, err
			}
			repeated = true
		}
		u, r = next, r.Clone(r.Context())
		if r.Body != nil {
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// failed takes a failed dial as a verdict, and anything else as a hint, since a
// caller may be able to break its own request.
func (s *Set) failed(u *Upstream, err error) {
	_, undialled := errors.AsType[dialError](err)
	local := errors.Is(err, errSilent) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.EADDRNOTAVAIL)
	if undialled && !local && u.health.Load().state <= unwell {
		s.judge(u, err)
	}
	u.probeNow()
}

func (s *Set) mayRetry() bool {
	if !s.retries.spend() {
		s.metrics.retriesDenied.Inc()
		return false
	}
	s.metrics.retried.Inc()
	return true
}

func (s *Set) send(r *http.Request, route *Route, u *Upstream) (*http.Response, error) {
	r.URL.Scheme, r.URL.Host = "https", u.Host
	cost, watches := int64(route.Cost), int64(0)
	if route.Kind == exchange.Watch {
		watches = 1
	}
	u.requests.Add(1)
	u.outstanding.Add(1)
	u.cost.Add(cost)
	u.watches.Add(watches)
	response, err := s.transportsOf(u).roundTrip(r, route)
	u.outstanding.Add(-1)
	if err == nil && watches > 0 && response.StatusCode >= http.StatusInternalServerError && !u.Ready() && !route.Unhindered {
		response.Body.Close()
		response, err = nil, ErrNoneReady // an informer would relist
	}
	switch {
	case err != nil, route.Kind != exchange.List && watches == 0:
		u.cost.Add(-cost)
		u.watches.Add(-watches)
	case watches > 0:
		u.cost.Add(-cost)
		onClose(response, func() { u.watches.Add(-1) })
	default: // the apiserver encodes a collection as it sends it
		onClose(response, func() { u.cost.Add(-cost) })
	}
	return response, err
}

type closeHook struct {
	io.ReadCloser
	once   sync.Once
	closed func()
}

func (h *closeHook) Close() error {
	h.once.Do(h.closed)
	return h.ReadCloser.Close()
}

// StreamOf returns what the body of Forward's response to a watch is read from, or nil if that can
// only be waited for.
func StreamOf(response *http.Response) (stream *h2.Body) {
	if hook, ok := response.Body.(*closeHook); ok {
		stream, _ = hook.ReadCloser.(*h2.Body)
	}
	return stream
}

func onClose(response *http.Response, f func()) {
	exchange.WrapBody(response, func(body io.ReadCloser) io.ReadCloser { return &closeHook{ReadCloser: body, closed: f} })
}

// pick prefers a ready upstream of the group, then one of its fallback, and only
// then one that is not ready.
func (s *Set) pick(route *Route, tried []*Upstream) (*Upstream, error) {
	first := s.In(route.Group)
	second := s.All() // seawall's own requests go wherever they can
	if route.Class != own {
		second = s.In(s.fallbackOf(route.Group))
	}
	worst := unwell
	if route.Unhindered {
		worst = starting
	}
	for _, allowed := range [...]state{ready, unwell, worst} {
		for _, candidates := range [...][]*Upstream{first, second} {
			if u, err := s.pickAmong(candidates, allowed, route, tried); u != nil || err != nil {
				return u, err
			}
		}
	}
	return nil, ErrNoneReady
}

// pickAmong returns neither if no candidate is in an allowed state.
func (s *Set) pickAmong(candidates []*Upstream, allowed state, route *Route, tried []*Upstream) (best *Upstream, refusal error) {
	var overflow *Upstream
	for _, u := range candidates {
		switch {
		case u.health.Load().state > allowed || slices.Contains(tried, u):
		case !route.Unhindered && !u.ramp.admits(route.Level, 0):
			refusal = ErrRamping
			if !u.ramp.strict.Load() && (overflow == nil || u.lessBusy(overflow, route)) {
				overflow = u
			}
		case best == nil || u.lessBusy(best, route):
			best = u
		}
	}
	best = cmp.Or(best, overflow)
	if best == nil {
		return nil, refusal
	}
	best.ramp.admits(route.Level, 1)
	best.picked.Store(s.picks.Add(1))
	return best, nil
}

func (u *Upstream) lessBusy(other *Upstream, route *Route) bool {
	order := cmp.Or(cmp.Compare(u.cost.Load(), other.cost.Load()), cmp.Compare(u.picked.Load(), other.picked.Load()))
	if route.Kind == exchange.Watch {
		order = cmp.Or(cmp.Compare(u.watches.Load(), other.watches.Load()), order)
	}
	return order < 0
}
