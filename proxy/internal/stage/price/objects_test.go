package price

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/meter"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	settings = "/api/v1/namespaces/a/configmaps/settings"
	writePod = "PATCH /api/v1/namespaces/a/pods/p"
	resumed  = "?watch=1&resourceVersion=7"
)

var agent = stagetest.Pod("telemetry", "agent", "p")

func (p *Pricer) priced(caller *exchange.Caller, line string) *exchange.Request {
	req := stagetest.Request(caller, line)
	p.Price(req)
	return req
}

func (p *Pricer) serve(line string, upstream exchange.Handler) {
	stagetest.Serve(meter.Wrap(p.Wrap(upstream)), p.priced(agent, line))
}

// watch opens a watch, and returns where its events are written.
func (p *Pricer) watch(line string) io.WriteCloser {
	events, apiserver := io.Pipe()
	go p.serve(line, func(w http.ResponseWriter, req *exchange.Request) { stagetest.Relay(w, req, nil, events) })
	synctest.Wait()
	return apiserver
}

func TestAnObjectIsPricedByItsSize(t *testing.T) {
	const size = 900_000
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(make([]byte, size))
	packer.Close()
	for name, upstream := range map[string]exchange.Handler{
		"plain": returning(size),
		"gzipped": func(w http.ResponseWriter, req *exchange.Request) {
			stagetest.Relay(w, req, http.Header{"Content-Encoding": {"gzip"}}, bytes.NewReader(packed.Bytes()))
		},
	} {
		p := newPricer(catalog.Size{})
		p.serve("GET "+settings, upstream)
		p.serve("GET "+settings, returning(tiny)) // as when only its metadata is asked for
		for line, want := range map[string]time.Duration{
			"GET " + settings: 9500 * time.Microsecond, "PATCH " + settings: 29 * time.Millisecond,
			"GET " + settings + "-2": exchange.LightCost, "PATCH " + settings + "-2": writeCost,
		} {
			if got := p.priced(agent, line).Cost(); got != want {
				t.Errorf("%s: %s costs %v, want %v", name, line, got, want)
			}
		}
	}
}

func TestManyReadsOfAnUnseenObjectAreFearedUntilOneReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPricer(catalog.Size{})
		fearedAmong := func(readers int, path func(int) string) (feared int) {
			for i := range readers {
				go p.serve("GET "+path(i), func(w http.ResponseWriter, req *exchange.Request) {
					if req.Price.FearedWork() >= exchange.HeavyCost {
						feared++
					}
					after(time.Second, tiny)(w, req)
				})
				synctest.Wait()
			}
			time.Sleep(2 * time.Second)
			return feared
		}
		same := func(int) string { return settings }
		if got := fearedAmong(10, same); got != 10-trustedReads {
			t.Errorf("%d of 10 first reads were feared, want %d", got, 10-trustedReads)
		}
		if got := fearedAmong(10, same); got != 0 {
			t.Errorf("%d reads of an object known to be small were feared", got)
		}
		if got := fearedAmong(10, func(i int) string { return settings + strconv.Itoa(i) }); got != 0 {
			t.Errorf("%d reads of different objects were feared", got)
		}
	})
}

func TestReadsAreNotFearedForLongWhileTheFirstOnlyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPricer(catalog.Size{})
		var last *exchange.Request
		for range trustedReads + 1 {
			go p.serve("GET "+settings, func(w http.ResponseWriter, req *exchange.Request) {
				last = req
				after(time.Minute, tiny)(w, req)
			})
			synctest.Wait()
		}
		if time.Sleep(2 * readFearedFor); last.Price.FearedWork() != exchange.LightCost {
			t.Errorf("it is feared to cost %v", last.Price.FearedWork())
		}
		time.Sleep(time.Minute)
	})
}

func TestASizeGuessedFromABrokenAnswerYieldsToAWholeOne(t *testing.T) {
	const size = 900_000
	p := newPricer(catalog.Size{})
	hangUp := func() {
		defer func() { _ = recover() }()
		p.serve("GET "+settings, func(w http.ResponseWriter, req *exchange.Request) {
			stagetest.Relay(w, req, http.Header{"Content-Encoding": {"gzip"}}, bytes.NewReader(bytes.Repeat([]byte{0xff}, size/4)))
			panic(http.ErrAbortHandler)
		})
	}
	hangUp()
	if got := p.priced(agent, "GET "+settings).Cost(); got < exchange.HeavyCost {
		t.Errorf("after a broken answer it costs %v, want it heavy", got)
	}
	p.serve("GET "+settings, returning(size))
	hangUp()
	if got, want := p.priced(agent, "GET "+settings).Cost(), exchange.LightCost+bytesCost(size); got != want {
		t.Errorf("after a whole answer it costs %v, want %v", got, want)
	}
}

func TestALoadWhoseCostIsHiddenPassesForAMeasuredGET(t *testing.T) {
	req := stagetest.Request(agent, allPods)
	req.Explanation = &exchange.Explanation{HideCost: true}
	newPricer(catalog.Size{}).Price(req)
	if _, unmeasured := req.Price.LikelyWork(); unmeasured || req.Cost() != exchange.LightCost {
		t.Errorf("it costs %v, and is unmeasured: %v", req.Cost(), unmeasured)
	}
}

func TestABodyIsPricedAlsoWhenItsSizeWasNotAnnounced(t *testing.T) {
	p := newPricer(catalog.Size{})
	req := stagetest.Request(agent, "POST /api/v1/namespaces/a/configmaps")
	req.ContentLength = -1
	p.Price(req)
	req.Payload = make([]byte, 1_000_000)
	if p.PriceBody(req); req.Cost() != 32*time.Millisecond {
		t.Errorf("it costs %v", req.Cost())
	}
}

func TestDeletingACollectionCostsListingIt(t *testing.T) {
	p := newPricer(catalog.Size{Counted: true, Objects: 5000})
	p.run("GET /api/v1/namespaces/large/pods", returning(enormous))
	for path, heavy := range map[string]bool{"pods": true, "namespaces/large/pods": true, "namespaces/other/pods": false} {
		if got := p.priced(agent, "DELETE /api/v1/"+path).Cost(); got >= exchange.HeavyCost != heavy {
			t.Errorf("deleting %s costs %v", path, got)
		}
	}
}

func TestAWriteIsPricedByTheWatchersThatItWakes(t *testing.T) {
	one := exchange.EventCost(4 << 10)
	for line, each := range map[string]time.Duration{
		"/api/v1/pods" + resumed:                                                 one,
		"/api/v1/namespaces/a/pods" + resumed:                                    one,
		"/api/v1/namespaces/a/pods" + resumed + "&fieldSelector=metadata.name=p": one,
		"/api/v1/pods" + resumed + "&labelSelector=!skip":                        one,
		"/api/v1/pods" + resumed + "&labelSelector=app=web":                      one / wholeWatcher,
		"/api/v1/namespaces/a/pods" + resumed + "&fieldSelector=metadata.name=q": 0,
		"/api/v1/pods" + resumed + "&fieldSelector=spec.nodeName=n":              0,
		"/api/v1/namespaces/b/pods" + resumed:                                    0,
		"/api/v1/services" + resumed:                                             0,
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPricer(catalog.Size{})
			p.serve("GET "+line, stagetest.Answer(http.StatusForbidden))
			var watches []io.Closer
			for range 100 {
				watches = append(watches, p.watch("GET "+line))
			}
			if got := p.priced(agent, writePod).Price.Events; (got - 100*each).Abs() > time.Microsecond {
				t.Errorf("100 watches of %s add %v, want %v", line, got, 100*each)
			}
			if got := p.priced(agent, writePod+"?dryRun=All").Price.Events; got != 0 {
				t.Errorf("a dry run's events cost %v", got)
			}
			if got := p.priced(stagetest.Node("n"), writePod).Cost(); got != writeCost {
				t.Errorf("rules would take a node's write to cost %v", got)
			}
			for _, watch := range watches {
				watch.Close()
			}
			if synctest.Wait(); len(p.audience.watchers) != 0 {
				t.Errorf("closed watches still count: %v", p.audience.watchers)
			}
		})
	}
}

func TestAWatchIsPricedByTheEventsOfItsLike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods, perSecond = "GET /api/v1/pods" + resumed, 10
		p := newPricer(catalog.Size{})
		events := p.watch(pods)
		for range 120 * perSecond {
			_, _ = events.Write(make([]byte, 5000))
			time.Sleep(time.Second / perSecond)
		}
		events.Close()
		want := 60 * perSecond * exchange.EventCost(5000)
		if got := p.priced(agent, pods).Price.Events; (got - want).Abs() > want/20 {
			t.Errorf("a minute's events cost %v, want %v", got, want)
		}
		if got := p.priced(agent, pods+"&fieldSelector=spec.nodeName=n").Cost(); got != openingCost {
			t.Errorf("a narrower watch costs %v", got)
		}
		if time.Sleep(feedLifetime + time.Second); p.priced(agent, pods).Cost() != openingCost {
			t.Error("the price outlasts the events")
		}
	})
}

func TestOnlyALargeHeartbeatHasAPriceOfItsOwn(t *testing.T) {
	for size, heavy := range map[int64]bool{500: false, 1 << 20: true} {
		req := stagetest.Request(stagetest.Node("n"), "PUT /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n")
		req.CallerLevel, req.ContentLength = exchange.Heartbeats, size
		if newPricer(catalog.Size{}).Price(req); heavy && !req.Price.Heavy() || !heavy && req.Cost() != exchange.LightCost {
			t.Errorf("%d bytes cost %v", size, req.Cost())
		}
	}
}
