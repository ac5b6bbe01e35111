package upstream

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// A fake gives the faults that a real apiserver cannot be made to show.
type fake struct {
	*httptest.Server
	requests, connections atomic.Int64
}

func startFake(t *testing.T, http2 bool, handler http.HandlerFunc) *fake {
	f := new(fake)
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requests.Add(1)
		handler(w, r)
	}))
	f.EnableHTTP2, f.Config.HTTP2 = http2, &http.HTTP2Config{MaxConcurrentStreams: 100}
	f.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			f.connections.Add(1)
		}
	}
	f.StartTLS()
	t.Cleanup(func() { f.CloseClientConnections(); f.Close() })
	return f
}

func answer(http.ResponseWriter, *http.Request) {}
func drop(http.ResponseWriter, *http.Request)   { panic(http.ErrAbortHandler) }
func hold(w http.ResponseWriter, r *http.Request) {
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func group(t *testing.T, name, fallback string, urls ...string) Group {
	sources, err := ParseSources(nil, urls)
	if err != nil {
		t.Fatal(err)
	}
	return Group{Name: name, Sources: sources, Fallback: fallback}
}

func setOf(t *testing.T, roots *x509.CertPool, groups ...Group) *Set {
	kubeconfig := &Kubeconfig{roots: roots, own: new(rest.Config)}
	s, err := NewSet(Config{
		Groups: groups, Kubeconfig: func() *Kubeconfig { return kubeconfig }, FrontProxy: func() *tls.Certificate { return nil },
		Ramp: 32 * time.Second, Log: stagetest.Log,
	}, prometheus.NewRegistry())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func before(t *testing.T, fakes ...*fake) *Set {
	roots := x509.NewCertPool()
	var urls []string
	for _, f := range fakes {
		roots.AddCert(f.Certificate())
		urls = append(urls, f.URL)
	}
	return setOf(t, roots, group(t, exchange.DefaultGroup, "", urls...))
}

var (
	read  = Route{Group: exchange.DefaultGroup, Cost: exchange.LightCost, Repeatable: true}
	write = Route{Group: exchange.DefaultGroup, Cost: exchange.LightCost, Kind: exchange.Write}
	watch = Route{Group: exchange.DefaultGroup, Cost: exchange.LightCost, Kind: exchange.Watch, Class: Long, Repeatable: true}
)

// try leaves a watch or a LIST open until the test ends.
func (s *Set) try(t *testing.T, route Route) error {
	method, body := http.MethodGet, io.Reader(nil)
	if route.Kind == exchange.Write {
		method, body = http.MethodPost, bytes.NewReader([]byte("object"))
	}
	r, _ := http.NewRequestWithContext(t.Context(), method, "/api", body)
	response, err := s.Forward(r, route)
	if err == nil && route.Kind <= exchange.Write {
		response.Body.Close()
	}
	return err
}

func together(t *testing.T, n int, f func() error) {
	var all sync.WaitGroup
	for range n {
		all.Go(func() {
			if err := f(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestWatchesShareDialsAndSpreadEvenly(t *testing.T) {
	a, b := startFake(t, true, hold), startFake(t, true, hold)
	s := before(t, a, b)
	together(t, 1000, func() error { return s.try(t, watch) })
	if dials, off := a.connections.Load()+b.connections.Load(), a.requests.Load()-b.requests.Load(); dials > 100 || off < -20 || off > 20 {
		t.Errorf("%d connections for %d and %d watches", dials, a.requests.Load(), b.requests.Load())
	}
}

func TestAnUpstreamWithoutHTTP2IsNotHeldToOneConnection(t *testing.T) {
	f := startFake(t, false, hold)
	s := before(t, f)
	if together(t, 20, func() error { return s.try(t, watch) }); f.requests.Load() != 20 {
		t.Errorf("%d watches arrived", f.requests.Load())
	}
}

func TestAnUpstreamsGoawayFailsAndRepeatsNoWrite(t *testing.T) {
	var served atomic.Int64
	f := startFake(t, true, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); served.Add(1)%50 == 0 {
			w.Header().Set("Connection", "close")
		}
	})
	s := before(t, f)
	together(t, 8, func() (err error) {
		for range 100 {
			err = errors.Join(err, s.try(t, write))
		}
		return err
	})
	if served.Load() != 800 {
		t.Errorf("800 writes arrived %d times", served.Load())
	}
}

func TestWhatIsSentAgain(t *testing.T) {
	closed := startFake(t, true, answer)
	closed.Close()
	for name, tt := range map[string]struct {
		route       Route
		first, rest *fake
		restGets    int64
		fails       bool
	}{
		"a read with no answer":     {read, startFake(t, true, drop), startFake(t, true, answer), 1, false},
		"a write with no answer":    {write, startFake(t, true, drop), startFake(t, true, answer), 0, true},
		"a write that was not sent": {write, closed, startFake(t, true, answer), 1, false},
	} {
		if err := before(t, tt.first, tt.rest).try(t, tt.route); (err != nil) != tt.fails || NeverSent(err) || tt.rest.requests.Load() != tt.restGets {
			t.Errorf("%s: %v, and the other upstream got %d", name, err, tt.rest.requests.Load())
		}
	}
}

func TestReadsAreRetriedOnceAndWithinABudget(t *testing.T) {
	fakes := []*fake{startFake(t, true, drop), startFake(t, true, drop), startFake(t, true, drop)}
	s := before(t, fakes...)
	sent := func(reads int) (n int64) {
		for range reads {
			_ = s.try(t, read)
		}
		for _, f := range fakes {
			n += f.requests.Swap(0)
		}
		return n
	}
	if got := sent(10); got != 20 {
		t.Errorf("10 reads were sent %d times", got)
	}
	s.retries.owed.Store(retryReserve * requestsPerRetry)
	if got := sent(100); got != 110 {
		t.Errorf("with the reserve spent, 100 reads were sent %d times", got)
	}
}

func TestACostlyListKeepsReadsAwayUntilItIsOver(t *testing.T) {
	a, b := startFake(t, true, hold), startFake(t, true, answer)
	s := before(t, a, b)
	err := s.try(t, Route{Group: exchange.DefaultGroup, Kind: exchange.List, Cost: time.Second})
	for range 10 {
		err = errors.Join(err, s.try(t, read))
	}
	if err != nil || a.requests.Load() != 1 {
		t.Errorf("the busy upstream got %d requests; %v", a.requests.Load(), err)
	}
}

func TestASilentUpstreamsReadsMoveToAnother(t *testing.T) {
	arrived := make(chan struct{})
	frozen := startFake(t, true, func(_ http.ResponseWriter, r *http.Request) { close(arrived); <-r.Context().Done() })
	s := before(t, frozen, startFake(t, true, answer))
	go func() {
		<-arrived
		u := s.All()[0]
		s.judge(u, errSilent)
		for t.Context().Err() == nil { // its last frames may still be arriving
			u.sockets.lastHeard.Add(-int64(probeTimeout))
			s.cutIfSilent(u, errSilent)
			time.Sleep(time.Millisecond)
		}
	}()
	if err := s.try(t, read); err != nil {
		t.Error(err)
	}
}

func TestAnUnreadyUpstreamsErrorMakesNoInformerRelist(t *testing.T) {
	s := before(t, startFake(t, true, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	s.judge(s.All()[0], errors.New("/readyz answered 500"))
	if watchErr, readErr := s.try(t, watch), s.try(t, read); !errors.Is(watchErr, ErrNoneReady) || readErr != nil || s.All()[0].Watches() != 0 {
		t.Errorf("a watch got %v, a read %v", watchErr, readErr)
	}
}

func TestAnUnverifiedUpstreamGetsNothing(t *testing.T) {
	f := startFake(t, true, answer)
	err := setOf(t, x509.NewCertPool(), group(t, exchange.DefaultGroup, "", f.URL)).try(t, write)
	if !NeverSent(err) || !strings.Contains(err.Error(), "certificate") || f.requests.Load() != 0 {
		t.Errorf("got %v", err)
	}
}
