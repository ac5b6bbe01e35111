package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const upstreamReady, upstreamRequests = "seawall_upstream_ready", "seawall_upstream_requests_total"

// An upstreamList is a file for --upstream.
type upstreamList string

func newUpstreamList(t *testing.T) upstreamList { return upstreamList(tempFile(t, nil)) }

func (l upstreamList) set(t *testing.T, lines ...string) {
	t.Helper()
	check(t, pki.ReplaceFile(string(l), []byte(strings.Join(lines, "\n"))))
}

// newSeawall returns one that is not started, so that the list can name it.
func (l upstreamList) newSeawall(t *testing.T) *controlplane.Seawall {
	t.Helper()
	return newSeawall(t, shared, controlplane.SeawallOptions{Flags: []string{"--upstream=file://" + string(l)}})
}

func TestUpstreamListIsReloadedAndABadOneChangesNothing(t *testing.T) {
	t.Parallel()
	old, replacement, list := newRelay(t, shared.Direct()), startRelay(t, shared.Direct()), newUpstreamList(t)
	stopOld := old.start(t)
	list.set(t, old.URL)
	s := list.newSeawall(t)
	start(t, s)
	admin := connect(t, s.Endpoint, shared.Admin)
	watch := admin.watch(t, configMapsPath(newNamespace(t, shared))+"?watch=true")

	list.set(t, "# the new machine", replacement.URL)
	if event, err := watch.next(); !errors.Is(err, io.EOF) {
		t.Errorf("the watch on the removed upstream gave %+v, %v; want a clean end", event, err)
	}
	waitForMetric(t, s, upstreamReady, replacement.labels(), 1)
	stopOld()
	admin.expect(t, http.StatusOK, discovery)

	list.set(t, old.URL, "not a URL")
	waitForMetric(t, s, "seawall_config_reload_failing", nil, 1)
	admin.expect(t, http.StatusOK, discovery)
}

func TestUpstreamThatLeadsBackIsRefused(t *testing.T) {
	t.Parallel()
	list := newUpstreamList(t)
	s := list.newSeawall(t)
	balancer := startRelay(t, s.Endpoint)
	list.set(t, balancer.URL, shared.Direct().URL)
	start(t, s)
	waitForLog(t, s, "the loop", func(e logEntry) bool { return e.Msg == "upstream is refused" && e.Level == "ERROR" })

	before := metric(t, s, upstreamRequests, balancer.labels())
	for _, id := range []controlplane.Identity{shared.Admin, sam, newUser(t, shared, "on-call", "seawall:break-glass")} {
		c := connect(t, s.Endpoint, id)
		for range 6 {
			c.expect(t, http.StatusOK, discovery)
		}
	}
	if looped := metric(t, s, upstreamRequests, balancer.labels()) - before; looped != 0 {
		t.Errorf("%d requests went to the refused upstream", looped)
	}
}

func TestStartWithEveryUpstreamDown(t *testing.T) {
	t.Parallel()
	first, second := newRelay(t, shared.Direct()), newRelay(t, shared.Direct())
	s := newSeawall(t, shared, controlplane.SeawallOptions{Upstreams: []string{first.URL, second.URL}})
	check(t, s.Start(t.Context()))
	waitForMetric(t, s, upstreamReady, nil, 0)
	check(t, s.Ready(t.Context()))
	newCLI(s).run(t, "block user exporter --reason during-the-outage")

	watch := get(configMapsPath(newNamespace(t, shared)) + "?watch=true&timeoutSeconds=1")
	for name, id := range map[string]controlplane.Identity{"certificate": shared.Admin, "token": sam, "anonymous": anonymous} {
		if err := connect(t, s.Endpoint, id).do(t, watch).isRefusal(http.StatusTooManyRequests); err != nil {
			t.Errorf("a watch, %s: %v", name, err)
		}
	}

	second.start(t)
	connect(t, s.Endpoint, shared.Admin).waitFor(t, http.StatusOK, watch)
	check(t, connect(t, s.Endpoint, newUser(t, shared, "exporter")).do(t, discovery).isToldToWait("during-the-outage"))
}

func TestUpstreamGoawayFailsNoWrite(t *testing.T) {
	t.Parallel()
	// 800 requests miss every GOAWAY once in 10 million runs.
	const senders, rounds = 8, 100
	cp := startControlPlane(t, controlplane.Options{APIServerFlags: []string{"--goaway-chance=0.02"}})
	counted := startRelay(t, cp.Direct())
	s := startSeawallWith(t, cp, controlplane.SeawallOptions{Upstreams: []string{counted.URL}})
	namespace := newNamespace(t, cp)
	admin := connect(t, s.Endpoint, cp.Admin)
	admin.expect(t, http.StatusOK, discovery)

	before := counted.connections.Load()
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			for range rounds {
				// A write that was repeated would get 409.
				created, err := admin.try(t.Context(), postConfigMap(namespace, unique("item")))
				if err := cmp.Or(err, created.is(http.StatusCreated)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	sending.Wait()
	if stored := decode[*corev1.ConfigMapList](t, admin.expect(t, http.StatusOK, get(configMapsPath(namespace)))); len(stored.Items) != senders*rounds {
		t.Errorf("%d writes are stored, want %d", len(stored.Items), senders*rounds)
	}
	if counted.connections.Load() == before {
		t.Error("seawall never reconnected, so no GOAWAY was tested")
	}
}

func TestGroupFallsBackOnlyIfTold(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		flags []string
		want  int
	}{
		"with a fallback":    {[]string{"--upstream-fallback=default=reserved"}, http.StatusOK},
		"without one":        {nil, http.StatusServiceUnavailable},
		"with the other way": {[]string{"--upstream-fallback=reserved=default"}, http.StatusServiceUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			usual, reserved := newRelay(t, shared.Direct()), startRelay(t, shared.Direct())
			stopUsual := usual.start(t)
			s := startSeawallWith(t, shared, controlplane.SeawallOptions{
				Upstreams: []string{usual.URL}, Flags: append(tt.flags, "--upstream-group=reserved="+reserved.URL),
			})
			admin := connect(t, s.Endpoint, shared.Admin)
			// Seawall's own requests may use any group, but are far fewer than these.
			const requests = 20
			servedBy := func(r *relay) error {
				before := metric(t, s, upstreamRequests, r.labels())
				for range requests {
					admin.expect(t, http.StatusOK, discovery)
				}
				if got := metric(t, s, upstreamRequests, r.labels()) - before; got < requests {
					return fmt.Errorf("%s got %d of %d requests", r.URL, got, requests)
				}
				return nil
			}
			eventually(t, func() error { return servedBy(usual) })

			stopUsual()
			waitForMetric(t, s, upstreamReady, usual.labels(), 0)
			waitForMetric(t, s, upstreamReady, reserved.labels(), 1)
			admin.expect(t, tt.want, discovery)

			usual.start(t)
			waitForMetric(t, s, upstreamReady, usual.labels(), 1)
			eventually(t, func() error { return servedBy(usual) })
		})
	}
}
