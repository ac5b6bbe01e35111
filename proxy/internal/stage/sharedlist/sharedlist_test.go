package sharedlist

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	allPods   = "GET /api/v1/pods"
	queueTime = time.Second
	listTime  = 300 * time.Millisecond
)

var filling = strings.Repeat("0123456789", 20_000)

// A rig is a sharer before a queue and an apiserver. Each response starts with
// the number of its upstream request.
type rig struct {
	*Sharer
	sent              atomic.Int32
	revoked, blocking atomic.Bool
	all               sync.WaitGroup
}

func newRig(t *testing.T, budget int64) *rig {
	r := new(rig)
	r.Sharer = New(Config{
		Budget:  budget,
		Waiting: func(*exchange.Request) bool { return true },
		Local:   func(api schema.GroupVersion) bool { return api.Group != "unknown.example.com" },
		Allowed: func(req *exchange.Request) bool { return req.Client.Name != "outsider" && !r.revoked.Load() },
		Recheck: func(req *exchange.Request) *status.Refusal {
			if r.blocking.Load() && req.Client.Name == "offender" {
				return status.TooManyRequests("block", "")
			}
			return nil
		},
	}, stagetest.Log, prometheus.NewRegistry())
	t.Cleanup(func() {
		if r.all.Wait(); r.budget.used != 0 || len(r.open)+len(r.budget.completed) != 0 {
			t.Errorf("left behind: %d bytes, %d groups", r.budget.used, len(r.open))
		}
	})
	return r
}

func (r *rig) upstream(w http.ResponseWriter, req *exchange.Request) {
	select {
	case <-req.Withdraw:
		req.Withdrawn = true
	case <-time.After(queueTime):
	}
	if req.Withdrawn || req.Context().Err() != nil {
		return
	}
	req.Sending()
	number := r.sent.Add(1)
	time.Sleep(listTime)
	switch req.Client.Name {
	case "forbidden":
		w.WriteHeader(http.StatusForbidden)
	case "truncated":
		w.WriteHeader(http.StatusOK)
		_, _ = w.Write([]byte(filling))
		panic(http.ErrAbortHandler)
	default:
		stagetest.Relay(w, req, http.Header{"Content-Type": {"text/plain"}}, strings.NewReader(fmt.Sprint(number, filling)))
	}
}

func request(pod, line string) *exchange.Request {
	return stagetest.Priced(stagetest.Pod("telemetry", "agent", pod), line, listTime)
}

// start runs a request. An aborted one gets code 0.
func (r *rig) start(req *exchange.Request, pause time.Duration) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	r.all.Go(func() {
		defer func() {
			if recover() != nil {
				recorder.Code = 0
			}
		}()
		r.Wrap(r.upstream)(stagetest.SlowClient{ResponseRecorder: recorder, Pause: pause}, req)
	})
	synctest.Wait()
	return recorder
}

func wantResponse(t *testing.T, got *httptest.ResponseRecorder, number int) {
	t.Helper()
	if got.Code != http.StatusOK || got.Header().Get("Content-Type") != "text/plain" || got.Body.String() != fmt.Sprint(number, filling) {
		t.Errorf("got %d with %d bytes, %.8q; want response %d", got.Code, got.Body.Len(), got.Body, number)
	}
}

func TestWaitingListsGoAsOneAndNoneJoinsOneAlreadySent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1<<20)
		var early []*httptest.ResponseRecorder
		for i := range 50 {
			early = append(early, r.start(request(fmt.Sprint(i), allPods), 0))
		}
		time.Sleep(queueTime + time.Nanosecond)
		late := r.start(request("late", allPods), 0)
		r.all.Wait()
		for _, got := range early {
			wantResponse(t, got, 1)
		}
		wantResponse(t, late, 2)
	})
}

func TestNeverShared(t *testing.T) {
	header := func(name, value string) func(*exchange.Request) {
		return func(req *exchange.Request) { req.Header.Set(name, value) }
	}
	for name, tt := range map[string]struct {
		line   string
		change func(*exchange.Request)
	}{
		"secrets":           {line: "GET /api/v1/secrets"},
		"an aggregated API": {line: "GET /apis/metrics.k8s.io/v1beta1/pods"},
		"an unknown API":    {line: "GET /apis/unknown.example.com/v1/widgets"},
		"a watch":           {line: allPods + "?watch=1"},
		"impersonation":     {allPods, header("Impersonate-User", "u")},
		"another format":    {allPods, header("Accept", "application/vnd.kubernetes.protobuf")},
		"another encoding":  {allPods, header("Accept-Encoding", "gzip")},
		"indented JSON":     {allPods, header("User-Agent", "curl/8")},
		"another query":     {allPods, func(req *exchange.Request) { req.URL.RawQuery = "labelSelector=a" }},
		"another level":     {allPods, func(req *exchange.Request) { req.Level = exchange.People }},
		"no permission":     {allPods, func(req *exchange.Request) { req.Client.Name = "outsider" }},
		"observing":         {allPods, func(req *exchange.Request) { req.Gate.Observing = true }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, second := newRig(t, 1<<20), request("b", tt.line)
				if tt.change != nil {
					tt.change(second)
				}
				r.start(request("a", tt.line), 0)
				time.Sleep(time.Millisecond)
				got := r.start(second, 0)
				r.all.Wait()
				wantResponse(t, got, 2)
			})
		})
	}
}

func TestFollowerIsServedWhateverBecomesOfItsLeader(t *testing.T) {
	for _, tt := range []struct {
		name, leader       string
		budget             int64
		leaves, revoke     bool
		leaderGets, number int
	}{
		{name: "forbidden", leader: "forbidden", budget: 1 << 20, leaderGets: http.StatusForbidden, number: 2},
		{name: "truncated", leader: "truncated", budget: 1 << 20, number: 2},
		{name: "cancelled", leader: "a", budget: 1 << 20, leaves: true, leaderGets: http.StatusOK, number: 1},
		{name: "over budget", leader: "a", budget: 2 * chunkSize, leaderGets: http.StatusOK, number: 2},
		{name: "access revoked meanwhile", leader: "a", budget: 1 << 20, revoke: true, leaderGets: http.StatusOK, number: 2},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, tt.budget)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				leader := r.start(request(tt.leader, allPods).WithContext(ctx), 0)
				follower := r.start(request("b", allPods), 0)
				if r.revoked.Store(tt.revoke); tt.leaves {
					cancel()
				}
				r.all.Wait()
				wantResponse(t, follower, tt.number)
				if tt.leaderGets == http.StatusOK && !tt.leaves {
					wantResponse(t, leader, 1)
				} else if !tt.leaves && leader.Code != tt.leaderGets {
					t.Errorf("the leader got %d, want %d", leader.Code, tt.leaderGets)
				}
			})
		})
	}
}

func TestGroupThatEveryoneLeftIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1<<20)
		ctx, cancel := context.WithCancel(t.Context())
		r.start(request("a", allPods).WithContext(ctx), 0)
		r.start(request("b", allPods).WithContext(ctx), 0)
		cancel()
		if r.all.Wait(); r.sent.Load() != 0 {
			t.Error("it was sent")
		}
	})
}

func TestSlowWaiterHarmsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 5*chunkSize) // one response and a little
		slow := r.start(request("slow", allPods), 10*time.Second)
		quick := r.start(request("quick", allPods), 0)
		time.Sleep(queueTime + listTime)
		synctest.Wait()
		wantResponse(t, quick, 1)

		time.Sleep(slowAfter)
		first, second := r.start(request("a", allPods), 0), r.start(request("b", allPods), 0)
		r.all.Wait()
		wantResponse(t, first, 2)
		wantResponse(t, second, 2)
		if slow.Code != 0 {
			t.Errorf("the slow waiter ended with %d and %d bytes, want it aborted", slow.Code, slow.Body.Len())
		}
	})
}

// A deadlineClient fails a write that ends past its deadline.
type deadlineClient struct {
	stagetest.SlowClient
	deadline atomic.Pointer[time.Time]
}

func (c *deadlineClient) SetWriteDeadline(deadline time.Time) error {
	c.deadline.Store(&deadline)
	return nil
}

func (c *deadlineClient) Write(p []byte) (int, error) {
	n, err := c.SlowClient.Write(p)
	if deadline := c.deadline.Load(); deadline != nil && !deadline.IsZero() && time.Now().After(*deadline) {
		return 0, os.ErrDeadlineExceeded
	}
	return n, err
}

func TestASpillHasAMembersTimeAndNotOneWrites(t *testing.T) {
	const chunks = 4
	for pause, want := range map[time.Duration]error{sendTimeout / (chunks + 2): nil, sendTimeout / chunks: os.ErrDeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			client := &deadlineClient{SlowClient: stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: pause}}
			h := &holder{client: client, budget: &budget{limit: chunks * chunkSize}, abandoned: func() {}, held: new(response)}
			guard := stall.NewGuard(time.Second, http.NewResponseController(h).SetWriteDeadline)
			guard.Arm()
			defer guard.Disarm()
			if _, err := h.Write(make([]byte, chunks*chunkSize+1)); !errors.Is(err, want) {
				t.Errorf("with pauses of %v: %v, want %v", pause, err, want)
			}
		})
	}
}

func TestAFollowerThatIsBlockedWhileItWaitsGetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1<<20)
		leader, offender, bystander := r.start(request("leader", allPods), 0), r.start(request("offender", allPods), 0), r.start(request("bystander", allPods), 0)
		r.blocking.Store(true)
		r.all.Wait()
		wantResponse(t, leader, 1)
		wantResponse(t, bystander, 1)
		if offender.Code != http.StatusTooManyRequests || r.sent.Load() != 1 {
			t.Errorf("the offender got %d, and %d went upstream", offender.Code, r.sent.Load())
		}
	})
}

func TestAWholeGroupCanBeWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, withdraw := newRig(t, 1<<20), make(chan struct{})
		members := map[*exchange.Request]*httptest.ResponseRecorder{}
		for _, pod := range []string{"leader", "follower"} {
			req := request(pod, allPods)
			req.Withdraw = withdraw
			members[req] = r.start(req, 0)
		}
		close(withdraw)
		r.all.Wait()
		for req, answer := range members {
			if !req.Withdrawn || answer.Body.Len() > 0 || r.sent.Load() > 0 {
				t.Errorf("the %s is withdrawn: %t, with %d bytes, and %d were sent", req.Client.Name, req.Withdrawn, answer.Body.Len(), r.sent.Load())
			}
		}
	})
}
