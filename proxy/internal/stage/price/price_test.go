package price

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/meter"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	allPods  = "GET /api/v1/pods?resourceVersion=0"
	byLabel  = "GET /api/v1/pods?labelSelector=app=rare"
	ownPods  = "GET /api/v1/pods?fieldSelector=spec.nodeName=n"
	tiny     = 1 << 10
	enormous = 4 << 20
)

func newPricer(size catalog.Size) *Pricer {
	return New(Config{
		SizeOf:   func(schema.GroupResource) catalog.Size { return size },
		Replicas: func() int { return 1 }, MaxEstimates: 1 << 10, Now: time.Now,
	})
}

func returning(size int) exchange.Handler { return after(0, size) }

func after(wait time.Duration, size int) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		req.Sending()
		time.Sleep(wait)
		stagetest.Relay(w, req, nil, bytes.NewReader(make([]byte, size)))
	}
}

func (p *Pricer) run(line string, upstream exchange.Handler) *exchange.Price {
	req := stagetest.Request(stagetest.User("u"), line)
	p.Price(req)
	stagetest.Serve(meter.Wrap(upstream), req)
	return &req.Price
}

func (p *Pricer) quote(line string) *exchange.Price {
	return p.run(line, func(http.ResponseWriter, *exchange.Request) {})
}

func TestWhatIsHeavy(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(make([]byte, enormous))
	packer.Close()
	many, fromEtcd := catalog.Size{Objects: 50_000}, catalog.Size{Objects: 7130, ConsistentUncached: true}

	for _, tt := range []struct {
		name     string
		size     catalog.Size
		line     string
		upstream exchange.Handler // nil for never measured
		heavy    bool
	}{
		{"unmeasured and uncounted", catalog.Size{}, allPods, nil, true},
		{"unmeasured, with few objects to return", catalog.Size{Counted: true, Objects: 20}, allPods, nil, false},
		{"a replay of one node's pods, which scans all", many, ownPods + "&watch=1", returning(tiny), true},
		{"a later page, scanned in etcd", catalog.Size{Objects: 7130}, byLabel + "&limit=500&continue=c", returning(tiny), true},
		{"a later page, scanned in a snapshot", catalog.Size{Objects: 7130, PagesCached: true}, byLabel + "&limit=500&continue=c", returning(tiny), false},
		{"an unmeasured node's pods", many, ownPods, nil, false},
		{"measured small", catalog.Size{}, allPods, returning(tiny), false},
		{"measured large", catalog.Size{}, allPods, returning(enormous), true},
		{"a node's pods, measured large", catalog.Size{}, ownPods, returning(enormous), true},
		{"a selector that scans all and returns little", many, byLabel, returning(tiny), true},
		{"a node's pods, read from etcd", fromEtcd, ownPods, returning(tiny), true},
		{"a node's pods, from the cache of that server", fromEtcd, ownPods + "&resourceVersion=0", returning(tiny), false},
		{"a node's pods at a past version", many, ownPods + "&resourceVersion=7&resourceVersionMatch=Exact", returning(tiny), true},
		{"small but always slow", catalog.Size{}, allPods, after(50*time.Millisecond, tiny), false},
		{"small, and kept in the apiserver's queue", catalog.Size{Counted: true}, allPods, after(3*time.Second, tiny), false},
		{"a node's pods, kept in that queue", catalog.Size{Counted: true}, ownPods, after(3*time.Second, tiny), false},
		{"a selector that is always slow", catalog.Size{Counted: true}, byLabel, after(3*time.Second, tiny), false},
		{"waiting for the watch cache", catalog.Size{}, "GET /api/v1/pods", after(100*time.Millisecond, tiny), false},
		{"refused", catalog.Size{}, allPods, stagetest.Answer(http.StatusForbidden), true},
		{"small when gzipped", catalog.Size{}, allPods, func(w http.ResponseWriter, req *exchange.Request) {
			req.Sending()
			stagetest.Relay(w, req, http.Header{"Content-Encoding": {"gzip"}}, iotest.OneByteReader(bytes.NewReader(packed.Bytes())))
		}, true},
		{"cut short", catalog.Size{}, allPods, func(w http.ResponseWriter, req *exchange.Request) {
			req.Sending()
			stagetest.Relay(w, req, nil, io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		}, true},
		{"small, for a slow client", catalog.Size{}, allPods, func(_ http.ResponseWriter, req *exchange.Request) {
			returning(tiny)(stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: time.Second}, req)
		}, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPricer(tt.size)
				for i := 0; tt.upstream != nil && i < 5; i++ {
					p.run(tt.line, tt.upstream)
				}
				if load := p.quote(tt.line); load.Heavy() != tt.heavy {
					t.Errorf("cost %v, want heavy = %v", load.Work(), tt.heavy)
				}
			})
		})
	}
}

func TestNamespacesAndPagingArePricedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPricer(catalog.Size{})
		p.run("GET /api/v1/namespaces/small/pods", returning(tiny))
		p.run("GET /api/v1/pods?limit=1", returning(tiny))
		p.run("GET /api/v1/pods?limit=9000&continue=last", returning(tiny))
		p.run("GET /api/v1/pods?limit=1&resourceVersion=00", returning(tiny))
		for line, heavy := range map[string]bool{
			"GET /api/v1/namespaces/small/pods": false, "GET /api/v1/namespaces/other/pods": true,
			"GET /api/v1/pods?limit=1": false, "GET /api/v1/pods?limit=1&resourceVersion=0": true, "GET /api/v1/pods?limit=9000": true,
		} {
			if got := p.quote(line).Heavy(); got != heavy {
				t.Errorf("%s: heavy = %v", line, got)
			}
		}
	})
}

func TestEstimateRisesMidResponseAndFallsSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPricer(catalog.Size{})
		p.run(byLabel, returning(tiny))
		p.run(byLabel, after(time.Second, tiny))
		if p.quote(byLabel).Heavy() {
			t.Error("one slow response made it heavy")
		}

		body, apiserver := io.Pipe()
		go p.run(byLabel, func(w http.ResponseWriter, req *exchange.Request) { req.Sending(); stagetest.Relay(w, req, nil, body) })
		_, _ = apiserver.Write(make([]byte, enormous))
		if synctest.Wait(); !p.quote(byLabel).Heavy() {
			t.Error("still light while a large response runs")
		}
		apiserver.Close()
		synctest.Wait()

		for range 1000 {
			p.run(byLabel, returning(tiny))
		}
		if !p.quote(byLabel).Heavy() {
			t.Error("a burst of small responses talked the price down")
		}
		for range 200 {
			time.Sleep(time.Second)
			p.run(byLabel, returning(tiny))
		}
		if load := p.quote(byLabel); load.Heavy() {
			t.Errorf("still %v after minutes of small responses", load.Work())
		}
	})
}

func TestObjectCountsCapAnUnmeasuredLoad(t *testing.T) {
	const light = exchange.LightCost
	page := light + bytesCost(512*2000)
	p := newPricer(catalog.Size{Counted: true, Objects: 50_000, ObjectBytes: 2000})
	for line, want := range map[string][2]time.Duration{
		allPods:                         {time.Second + light, time.Second + light},
		"GET /api/v1/pods?limit=500":    {page, page},
		"GET /api/v1/namespaces/a/pods": {unmeasuredCost, light},
	} {
		load := p.quote(line)
		if likely, unmeasured := load.LikelyWork(); load.Work() != want[0] || likely != want[1] || !unmeasured {
			t.Errorf("%s costs %v, and most likely %v; want %v", line, load.Work(), likely, want)
		}
	}
}

func TestANewSelectorDoesNotHideALargeCollection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPricer(catalog.Size{Counted: true, Objects: 5000})
		p.run("GET /api/v1/namespaces/a/pods", returning(enormous))
		p.run("GET /api/v1/namespaces/growing/pods?limit=500", func(_ http.ResponseWriter, req *exchange.Request) { req.Load.Grown(600 << 10) })
		for _, path := range []string{"a/pods?labelSelector=!new", "a/pods?labelSelector=!newer&limit=100000", "growing/pods?limit=500"} {
			if likely, _ := p.quote("GET /api/v1/namespaces/" + path).LikelyWork(); likely < exchange.HeavyCost {
				t.Errorf("%s is guessed to cost %v", path, likely)
			}
		}
	})
}

func TestAnAnswerInAnotherFormatIsPricedByWhatItTakes(t *testing.T) {
	const table = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
	for accept, heavy := range map[string]bool{
		"application/json": false, "application/json, application/yaml": false,
		"application/yaml": true, "application/json;q=0.1, application/yaml": true, table: true,
	} {
		p := newPricer(catalog.Size{Counted: true, Objects: 1000, ObjectBytes: 100})
		for range 2 {
			req := stagetest.Request(stagetest.User("u"), allPods)
			req.Header.Set("Accept", accept)
			p.Price(req)
			if stagetest.Serve(meter.Wrap(returning(100_000)), req); req.Price.Heavy() != heavy {
				t.Errorf("%s costs %v", accept, req.Price.Work())
			}
		}
	}
}

func TestAllButOneUnmeasuredLoadOfACollectionAreFearedUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPricer(catalog.Size{Counted: true})
		var asked []*exchange.Request
		for _, path := range []string{"a/pods", "b/pods", "a/pods", "a/pods?labelSelector=other"} {
			req := stagetest.Request(stagetest.User("u"), "GET /api/v1/namespaces/"+path)
			p.Price(req)
			go stagetest.Serve(meter.Wrap(p.Wrap(after(time.Second, tiny))), req)
			synctest.Wait()
			asked = append(asked, req)
		}
		for _, fearedFrom := range []int{2, len(asked)} {
			for i, req := range asked {
				if feared := req.Price.FearedWork() >= fearedLoad; feared != (i >= fearedFrom) {
					t.Errorf("load %d is feared: %t", i, feared)
				}
			}
			time.Sleep(2 * time.Second)
		}
	})
}

func TestADocumentIsPricedByItsSize(t *testing.T) {
	p := newPricer(catalog.Size{})
	if p.serve("GET /openapi/v2", returning(enormous)); p.priced(agent, "GET /openapi/v2").Cost() < bytesCost(enormous) {
		t.Error("it passes for a GET")
	}
}

func TestALoadThatWaitsIsPricedByWhatOthersFindHoweverManyAreForbidden(t *testing.T) {
	p := newPricer(catalog.Size{Counted: true})
	const pods = "GET /api/v1/namespaces/a/pods"
	same, other := stagetest.Request(agent, pods), stagetest.Request(agent, pods+"?labelSelector=other")
	p.Price(same)
	p.Price(other)
	for i := range 4 * p.config.MaxEstimates {
		p.run("GET /api/v1/namespaces/n"+strconv.Itoa(i)+"/pods", stagetest.Answer(http.StatusForbidden))
	}
	want := p.run(pods, returning(enormous)).Work()
	for req, wantUnmeasured := range map[*exchange.Request]bool{same: false, other: true} {
		if got, unmeasured := req.Price.LikelyWork(); got != want || want < exchange.HeavyCost || unmeasured != wantUnmeasured {
			t.Errorf("%s costs %v, want %v, and is unmeasured: %t", req.URL, got, want, unmeasured)
		}
		req.End()
	}
	if len(p.awaited) > 0 {
		t.Errorf("%d estimates outlast their requests", len(p.awaited))
	}
}
