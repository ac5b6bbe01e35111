package storm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	list      = "GET /api/v1/pods"
	streaming = list + "?watch=1&sendInitialEvents=true"
	resume    = list + "?watch=1&resourceVersion=7"
	listTime  = 300 * time.Millisecond
)

var queue = pool.Queue{MaxWait: 4 * time.Second, FirstLoadWait: 50 * time.Second, MaxLength: 8192}

// A rig is a guard before an apiserver that serves one LIST at a time.
type rig struct {
	*Guard
	seat    *pool.Pool
	log     bytes.Buffer
	clients sync.WaitGroup
	ctx     context.Context
	stop    func()
	// cores is the window.
	cores atomic.Int32
}

func newRig(t *testing.T) *rig {
	r, registry := new(rig), prometheus.NewRegistry()
	r.cores.Store(1)
	cores := func() float64 { return float64(r.cores.Load()) }
	r.Guard = New(Config{MaxClients: 1 << 17, Cores: cores, LoadCores: cores, Now: time.Now, Listen: func(Storm, Change) {}, Log: slog.New(slog.NewJSONHandler(&r.log, nil))}, registry)
	r.seat = pool.New("heavy", queue.Config(), registry)
	r.seat.SetLimits(fairqueue.Limits{Seats: 1, PerWorkload: 1})
	var cancel func()
	r.ctx, cancel = context.WithCancel(t.Context())
	r.stop = func() { cancel(); r.clients.Wait() }
	t.Cleanup(r.stop)
	go r.Run(t.Context())
	return r
}

func (r *rig) Wrap(next exchange.Handler) exchange.Handler {
	return chain.Stage{Name: "storm", Check: r.Check}.Wrap(next)
}

func (r *rig) storms() int {
	synctest.Wait()
	return int(testutil.ToFloat64(r.reporter.active))
}

func (r *rig) apiserver(watchFor time.Duration) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Load == nil {
			stagetest.Answer(http.StatusOK)(w, req)
			return
		}
		seat, refusal := r.seat.Take(req, fairqueue.Claim{
			Level: int(req.Level), Workload: cmp.Or(req.Load.Fleet, req.Client.Workload), Client: req.Client.Name, Rank: int(req.Load.Rank), Stay: queue.Hold(req),
		}, "queue-heavy-loads")
		switch {
		case refusal != nil:
			refusal.Write(w, req)
		case strings.Contains(req.Caller.User.Name, "forbidden"):
			seat.Release()
			stagetest.Answer(http.StatusForbidden)(w, req)
		default:
			stagetest.Answer(http.StatusOK)(w, req)
			time.Sleep(listTime)
			seat.Release()
			req.Load.Delivered(exchange.Delivery{Complete: true})
			r.sleep(watchFor)
		}
	}
}

func (r *rig) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
	return r.ctx.Err() == nil
}

type sender struct {
	caller *exchange.Caller
	source netip.AddrPort
}

func (c sender) request(line string) *exchange.Request {
	req := stagetest.Priced(c.caller, line, listTime)
	if c.source.IsValid() {
		req.Source, req.Client = c.source, c.caller.Client(c.source.Addr())
	}
	return req
}

// load retries as client-go does, up to tries times.
func (r *rig) load(c sender, line string, tries int, watchFor time.Duration) bool {
	for range tries {
		response := stagetest.Serve(r.Wrap(r.apiserver(watchFor)), c.request(line))
		seconds, err := strconv.Atoi(response.Header().Get("Retry-After"))
		if err != nil {
			return response.Code == http.StatusOK
		}
		if !r.sleep(time.Duration(seconds) * time.Second) {
			break
		}
	}
	return false
}

// poll has n clients, spread evenly, each load once per period.
func (r *rig) poll(n int, clientOf func(int) sender, line string, period time.Duration) {
	r.clients.Go(func() {
		for i := 0; r.sleep(period / time.Duration(n)); i++ {
			r.clients.Go(func() { r.load(clientOf(i%n), line, 2, 0) })
		}
	})
}

func sharedAccount(i int) sender {
	return sender{caller: stagetest.Pod("telemetry", "agent", fmt.Sprint(i))}
}

func TestStormsAreNamedQuicklySpareOthersAndEnd(t *testing.T) {
	const shared = "system:serviceaccount:telemetry:agent"
	admin := stagetest.User("admin", "system:masters")
	for _, tt := range []struct {
		name, line string
		clientOf   func(int) sender
		workload   string
	}{
		{"one account", list, sharedAccount, shared},
		{"streaming lists", streaming, sharedAccount, shared},
		{"an account each", list, func(i int) sender { return sender{caller: stagetest.Pod("telemetry", fmt.Sprint("agent-", i), "p")} }, shared + "-*"},
		{"unrelated accounts", list, func(i int) sender {
			return sender{caller: stagetest.Pod("telemetry", string([]rune{'a' + rune(i/26), 'a' + rune(i%26)}), "p")}
		}, "various workloads"},
		{"system:masters", list, func(i int) sender {
			return sender{admin, netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, byte(i >> 8), byte(i)}), 1)}
		}, "admin"},
		{"one user behind one address", list, func(i int) sender {
			return sender{admin, netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(1+i))}
		}, "admin"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.poll(500, tt.clientOf, tt.line, 10*time.Second)
				// The loosest fleets are known only once they repeat.
				if time.Sleep(11 * time.Second); r.storms() != 1 {
					t.Fatalf("%d storms after 11 s", r.storms())
				}
				var logged struct {
					Msg, Workload, Shape string
					Clients              int
					CostShare            float64
				}
				if err := json.Unmarshal(r.log.Bytes(), &logged); err != nil || logged.Msg != "storm started" ||
					logged.Workload != tt.workload || !strings.Contains(logged.Shape, "pods") || logged.Clients < Defaults.Clients || logged.CostShare < .9 {
					t.Errorf("logged %s", &r.log)
				}

				demoted := func(c sender, line string) bool {
					req := c.request(line)
					stagetest.Serve(r.Wrap(stagetest.Answer(http.StatusOK)), req)
					return req.Level == exchange.Lowest
				}
				demoted(tt.clientOf(1), tt.line)
				if !demoted(tt.clientOf(1), tt.line) || demoted(tt.clientOf(1), "GET /api/v1/services") || demoted(tt.clientOf(1), resume) {
					t.Error("want the storm's shape demoted, and only that")
				}
				exporter := sender{caller: stagetest.Pod("monitoring", "exporter", "p")}
				for i := range 3 {
					// Among unrelated accounts, a repeating exporter is one more of them.
					if demoted(sender{caller: stagetest.User("operator")}, tt.line) || (i == 0 || tt.workload != "various workloads") && demoted(exporter, tt.line) {
						t.Errorf("a bystander's request %d was demoted", i)
					}
				}

				r.stop()
				if time.Sleep(Defaults.QuietTime + time.Second); r.storms() != 0 || !strings.Contains(r.log.String(), "storm ended") ||
					testutil.CollectAndCount(r.reporter.clients) != 0 {
					t.Errorf("after it stopped: %d storms, log %s", r.storms(), &r.log)
				}
				if time.Sleep(clientLifetime); r.storms() != 0 || len(r.activities)+len(r.byWorkload)+r.tracked != 0 {
					t.Errorf("%d clients are still tracked", r.tracked)
				}
			})
		})
	}
}

func TestAFleetOfSlowClientsIsAStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.poll(900, sharedAccount, list, 5*time.Minute) // just within capacity, so none retries
		if time.Sleep(time.Minute); r.storms() != 1 {
			t.Errorf("%d storms", r.storms())
		}
	})
}

func TestMassStartOfInformersIsNoStormAndFinishes(t *testing.T) {
	for _, line := range []string{list, streaming} {
		synctest.Test(t, func(t *testing.T) {
			const informers = 200
			r := newRig(t)
			var synced atomic.Int32
			for i := range informers {
				r.clients.Go(func() {
					c := sender{caller: stagetest.Pod("kube-system", "kube-proxy", fmt.Sprint(i))}
					for range 2 { // the second after a 410
						if line == streaming && r.load(c, line, 1000, 2*time.Minute) {
							synced.Add(1)
						} else if line == list && r.load(c, line, 1000, 0) {
							synced.Add(1)
							r.load(c, resume, 1, 0)
							r.sleep(2 * time.Minute)
						}
					}
				})
			}
			r.clients.Wait()
			if synctest.Wait(); synced.Load() != 2*informers || r.log.Len() > 0 {
				t.Errorf("%s: %d loads finished; log %s", line, synced.Load(), &r.log)
			}
		})
	}
}

func TestNoFalseAlarm(t *testing.T) {
	ports := rand.New(rand.NewPCG(1, 1))
	for name, start := range map[string]func(*rig){
		"a few eager exporters": func(r *rig) { r.poll(Defaults.Clients-1, sharedAccount, list, time.Second) },
		"a cheap total":         func(r *rig) { r.poll(50, sharedAccount, list, time.Minute) },
		"forbidden requests": func(r *rig) {
			r.poll(500, func(i int) sender { return sender{caller: stagetest.Pod("a", "forbidden", fmt.Sprint(i))} }, list, 10*time.Second)
		},
		"kubectl in a loop": func(r *rig) {
			r.poll(1, func(int) sender {
				return sender{stagetest.User("operator"), netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), uint16(1+ports.IntN(30000)))}
			}, list, listTime+time.Millisecond)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				start(r)
				time.Sleep(3 * time.Minute)
				if synctest.Wait(); r.log.Len() > 0 {
					t.Errorf("logged %s", &r.log)
				}
			})
		})
	}
}

func TestFloodOfReviewsIsAStormOfItsSubject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		relayed := func(node int, subject string) bool {
			return r.Relayed(stagetest.Request(stagetest.Node(fmt.Sprint(node)), "POST /apis/authorization.k8s.io/v1/subjectaccessreviews"), subject)
		}
		for i := range 15_000 {
			relayed(i%500, "scraper")
			time.Sleep(time.Millisecond)
		}
		if synctest.Wait(); !relayed(1, "scraper") || relayed(1, "metrics-server") || !strings.Contains(r.log.String(), `"workload":"scraper"`) {
			t.Errorf("want only the scraper storming; log %s", &r.log)
		}
	})
}

func TestContinuationCountsOnlyAfterAPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for _, want := range []exchange.Rank{exchange.FirstLoad, exchange.Continuation} {
			req := sharedAccount(1).request(list + "?limit=500&continue=x")
			if stagetest.Serve(r.Wrap(r.apiserver(0)), req); req.Load.Rank != want {
				t.Errorf("rank %d, want %d", req.Load.Rank, want)
			}
		}
	})
}

func TestStrangersInOneNamespaceDemoteNobodyInAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.poll(20, func(i int) sender { return sender{caller: stagetest.Pod("tenant", string('a'+rune(i)), "p")} },
			"GET /api/v1/namespaces/tenant/pods", time.Second)
		if time.Sleep(20 * time.Second); r.storms() != 1 {
			t.Fatalf("%d storms", r.storms())
		}
		for range 5 {
			req := sender{caller: stagetest.Pod("other", "exporter", "p")}.request("GET /api/v1/namespaces/other/pods")
			if stagetest.Serve(r.Wrap(stagetest.Answer(http.StatusOK)), req); req.Storming {
				t.Fatal("the exporter was demoted")
			}
		}
	})
}

func TestReadersOfTwoNamespacesMakeNoStormInTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		tenant := func(i int) sender { return sender{caller: stagetest.Pod("tenant", string('a'+rune(i)), "p")} }
		for i := range 20 {
			stagetest.Serve(r.Wrap(stagetest.Answer(http.StatusOK)), tenant(i).request("GET /api/v1/namespaces/other/pods"))
		}
		r.poll(20, tenant, "GET /api/v1/namespaces/tenant/pods", time.Second)
		if time.Sleep(20 * time.Second); r.storms() != 0 {
			t.Errorf("got %+v", r.Storms())
		}
	})
}

func TestAClientThatWasServedTakesNoTurnsWithStrangers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		exporter := sender{caller: stagetest.Pod("monitoring", "exporter", "p")}
		r.load(exporter, list, 1, 0)
		for i := range 20 {
			stagetest.Serve(r.Wrap(func(http.ResponseWriter, *exchange.Request) {}), sender{caller: strangers(i)}.request(list))
		}
		req := exporter.request(list)
		if stagetest.Serve(r.Wrap(r.apiserver(0)), req); req.Load.Fleet != "" {
			t.Errorf("it takes the turn of %q", req.Load.Fleet)
		}
		if time.Sleep(Defaults.QuietTime + time.Second); r.storms() != 0 || r.tracked != 1 {
			t.Errorf("%d clients are remembered", r.tracked)
		}
	})
}

func TestThresholdsDecideWhatIsAStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, thresholds := newRig(t), Defaults
		r.poll(4, sharedAccount, list, time.Second)
		if time.Sleep(time.Minute); r.storms() != 0 {
			t.Error("four clients are a storm by default")
		}
		thresholds.Clients = 4
		r.SetThresholds(thresholds)
		if time.Sleep(5 * time.Second); r.storms() != 1 {
			t.Error("they are none with minClients 4")
		}
	})
}
