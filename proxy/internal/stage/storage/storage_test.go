package storage

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	quota, large = 200 << 20, 100_000
	create       = "POST /api/v1/namespaces/a/configmaps"
	update       = "PUT /api/v1/namespaces/a/configmaps/c"
)

var reporter, bystander = stagetest.Pod("a", "reporter", "p"), stagetest.Pod("a", "bystander", "p")

// A rig has a model of etcd's file, since hours of compactions cannot be had from a real one.
type rig struct {
	*Guard
	mu sync.Mutex
	// Of the file, live is the objects and old their earlier revisions. The rest is free.
	file, live, old, objects int64
	news                     []Growth
	// spread is how far etcd's members differ, which are read in turn.
	spread, reads int64
}

func newRig(t *testing.T, knownQuota, file, live int64) *rig {
	r := &rig{file: file, live: live}
	r.Guard = New(Config{
		Quota: knownQuota, Log: slog.New(slog.DiscardHandler),
		ReadSize: func(context.Context) (int64, error) {
			var smaller int64
			size := r.locked(func() { r.reads, smaller = r.reads+1, r.reads%3*r.spread })
			return size - smaller, nil
		},
		Objects: func(schema.GroupResource) (objects int64) { r.locked(func() { objects = r.objects }); return objects },
		Listen:  func(g Growth) { r.locked(func() { r.news = append(r.news, g) }) },
	}, prometheus.NewRegistry())
	go r.Run(t.Context())
	go func() {
		for {
			select {
			case <-t.Context().Done():
				return
			case <-time.After(5 * time.Minute):
				r.locked(func() { r.old = 0 })
			}
		}
	}()
	return r
}

// locked returns the file's size after change.
func (r *rig) locked(change func()) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.file = max(r.file, r.live+r.old)
	return r.file
}

func (r *rig) send(req *exchange.Request) int {
	return stagetest.Serve(chain.Stage{Check: r.Check, Serve: r.Wrap}.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
		code := http.StatusOK
		r.locked(func() {
			if req.Method == http.MethodPost {
				r.live, r.objects, code = r.live+req.ToStore(), r.objects+1, http.StatusCreated
			} else {
				r.old += req.ToStore()
			}
		})
		stagetest.Answer(code)(w, req)
	}), req).Code
}

func sized(caller *exchange.Caller, line string, bytes int64) *exchange.Request {
	req := stagetest.Request(caller, line)
	req.Price.ObjectBytes = bytes
	return req
}

// write has the reporter write 2 MB a second beside a bystander, and returns the part that was accepted.
func (r *rig) write(t *testing.T, line string, length time.Duration) float64 {
	t.Helper()
	const each = 4
	accepted, ticks := 0, int(length/(each*time.Second/20))
	for range ticks {
		if r.send(sized(reporter, line, each*large))/100 == 2 {
			accepted++
		}
		if code := r.send(sized(bystander, update, 500)); code != http.StatusOK {
			t.Fatalf("the bystander got %d", code)
		}
		time.Sleep(each * time.Second / 20)
	}
	return float64(accepted) / float64(ticks)
}

func TestAWriterStopsShortOfTheQuota(t *testing.T) {
	for _, line := range []string{create, update} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, quota, 0, 2<<20)
			r.write(t, line, time.Hour)
			if size := r.locked(func() {}); size < quota*8/10 || size >= quota {
				t.Errorf("%s left the file at %d MiB", line, size>>20)
			}
			if first := r.news[0]; first.Workload != reporter.User.Name || first.Resource != "configmaps" || first.Size > quota/2 ||
				first.BytesPerSecond < 1.5e6 || first.BytesPerSecond > 2.5e6 || first.Left < time.Minute || !r.news[1].Refused {
				t.Errorf("the news is %+v", r.news)
			}
		})
	}
}

func TestAWriterGoesOnOnceThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota, 0, 2<<20)
		r.write(t, create, 30*time.Minute)
		r.locked(func() { r.live, r.objects = 2<<20, 0 })
		for waited := time.Duration(0); r.write(t, create, 10*time.Second) < 0.8; waited += 10 * time.Second {
			if waited > 2*time.Minute {
				t.Fatal("it is still held back")
			}
		}
	})
}

func TestWhatFitsIsNotRefused(t *testing.T) {
	for name, c := range map[string]struct{ quota, file int64 }{"a restore": {quota, 0}, "a large file with room": {quota, quota * 97 / 100}, "no quota": {0, quota}} {
		synctest.Test(t, func(t *testing.T) {
			if accepted := newRig(t, c.quota, c.file, 2<<20).write(t, create, 90*time.Second); accepted < 1 {
				t.Errorf("%s: %.0f%% were accepted", name, 100*accepted)
			}
		})
	}
}

func TestASteadyUpdaterIsNotBlamedForAnothersCreates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0, 100<<20, 100<<20-300*large)
		for range 3600 {
			r.send(sized(bystander, update, large))
			r.send(sized(reporter, create, large/10))
			time.Sleep(time.Second)
		}
		if all := r.Growths(); len(all) != 1 || all[0].Workload != reporter.User.Name {
			t.Errorf("got %+v", all)
		}
	})
}

func TestAHeldWriterMayStillCleanUp(t *testing.T) {
	deleting, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quota, 0, 2<<20)
		r.write(t, create, 10*time.Minute)
		const patch = "PATCH /api/v1/namespaces/a/configmaps/c"
		for _, c := range []struct {
			line, body string
			refused    bool
		}{
			{create, `{"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}`, true},
			{update, `{"metadata": {"finalizers": []}}`, true},
			{patch, `{"data": {"a": "b"}}`, true},
			{patch, `{"metadata": {"finalizers": null}}`, false},
			{update, `{"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}`, false},
			{update, string(deleting), false},
			{"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "{}", false},
			{create + "?dryRun=All", "{}", false},
			{"DELETE /api/v1/namespaces/a/configmaps/c", "", false},
			{"PUT /apis/coordination.k8s.io/v1/namespaces/a/leases/l", "{}", false},
			{"POST /api/v1/namespaces/a/events", "{}", false},
		} {
			req := stagetest.Request(reporter, c.line)
			req.Payload = []byte(c.body)
			if refusal := r.Check(req); (refusal != nil) != c.refused {
				t.Errorf("%s with %q got %+v", c.line, c.body, refusal)
			}
		}
	})
}

func TestMembersOfDifferentSizesAreNoGrowth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1000<<20, 950<<20, 2<<20)
		r.locked(func() { r.spread = 30 << 20 })
		if accepted := r.write(t, update, 20*time.Minute); accepted < 1 || len(r.Growths()) > 0 {
			t.Errorf("%.0f%% were accepted, and %+v named", 100*accepted, r.Growths())
		}
	})
}
