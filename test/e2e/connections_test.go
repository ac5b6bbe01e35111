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

	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

func TestGoawayChance(t *testing.T) {
	for _, tt := range []struct {
		chance     string
		rounds     int
		reconnects bool
	}{
		{"0", 25, false},
		{"0.02", 125, true}, // 1,000 requests miss every GOAWAY once in 600 million runs
	} {
		t.Run(tt.chance, func(t *testing.T) {
			const senders = 4
			s := startSeawall(t, shared, "--goaway-chance="+tt.chance)
			namespace := newNamespace(t, shared)
			c := connect(t, s.Endpoint, shared.Admin)
			watch := c.watch(t, configMapsPath(namespace)+"?watch=true")
			var sending sync.WaitGroup
			defer sending.Wait()
			for range senders {
				sending.Go(func() {
					for range tt.rounds {
						name := unique("item")
						created, createErr := c.try(t.Context(), postConfigMap(namespace, name))
						read, readErr := c.try(t.Context(), get(configMapsPath(namespace)+"/"+name))
						if err := cmp.Or(createErr, created.is(http.StatusCreated), readErr, read.is(http.StatusOK)); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			for seen := range senders * tt.rounds {
				if _, err := watch.next(); err != nil {
					t.Fatalf("the watch ended after %d events: %v", seen, err)
				}
			}
			sending.Wait()
			if dials := c.dials.Load(); dials > 1 != tt.reconnects {
				t.Errorf("the client made %d connections; want more than one: %t", dials, tt.reconnects)
			}
		})
	}
}

func TestSIGTERMEndsWatchesCleanly(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	namespace := newNamespace(t, shared)
	watches := map[string]openWatch{}
	for name, p := range protocols {
		watches[name] = connectOver(t, p, s.Endpoint, shared.Admin).watch(t, configMapsPath(namespace)+"?watch=true")
	}
	i := startInformer(t, s.Endpoint, shared.Admin, runtime.ContentTypeProtobuf, namespace)
	// An informer relists after any watch that was both brief and empty.
	createConfigMap(t, shared, namespace, "before", "")
	i.waitUntilHas(t, "before", true)
	for _, watch := range watches {
		watch.expectAdded(t, "before")
	}

	check(t, s.Stop())
	for name, watch := range watches {
		if event, err := watch.next(); !errors.Is(err, io.EOF) {
			t.Errorf("the watch over %s gave %+v, %v; want a clean end", name, event, err)
		}
	}
	createConfigMap(t, shared, namespace, "meanwhile", "")
	start(t, s)
	i.waitUntilHas(t, "meanwhile", true)
	i.expectOneLoad(t)
}

func TestSeveralUpstreams(t *testing.T) {
	t.Parallel()
	cp := startControlPlane(t, controlplane.Options{APIServers: 2})
	s := startSeawall(t, cp)
	namespace := newNamespace(t, cp)
	c := connect(t, s.Endpoint, cp.Admin)
	second := cp.APIServers[1]
	secondLabel := labels{"upstream": strings.TrimPrefix(second.URL, "https://")}

	// Nothing else asks for this resource, so the apiservers' counts are exact.
	const requests = 40
	served := func(server int) int {
		return apiserverMetric(t, cp, server, "apiserver_request_total", `,resource="podtemplates"`)
	}
	spreads := func() error {
		before := []int{served(0), served(1)}
		for range requests {
			c.expect(t, http.StatusNotFound, get("/api/v1/namespaces/"+namespace+"/podtemplates/missing"))
		}
		toFirst, toSecond := served(0)-before[0], served(1)-before[1]
		if toFirst+toSecond != requests || min(toFirst, toSecond) < requests/4 {
			return fmt.Errorf("%d requests went %d and %d to the two upstreams", requests, toFirst, toSecond)
		}
		return nil
	}
	// A busy machine may fail a health probe, and rightly skew one round.
	eventually(t, spreads)

	// Nothing else watches these in one namespace.
	accounts := "/api/v1/namespaces/" + namespace + "/serviceaccounts"
	var watches []openWatch
	eventually(t, func() error {
		watches = append(watches, c.watch(t, accounts+"?watch=true&fieldSelector=metadata.name!=default"))
		for server := range cp.APIServers {
			if apiserverMetric(t, cp, server, "apiserver_longrunning_requests", `,resource="serviceaccounts",scope="namespace"`) == 0 {
				return fmt.Errorf("no watch reached apiserver %d", server)
			}
		}
		return nil
	})
	second.Kill()
	waitForMetric(t, s, "seawall_upstream_ready", secondLabel, 0)
	for n := range requests {
		c.expect(t, http.StatusCreated, post(accounts, runtime.ContentTypeJSON, fmt.Appendf(nil, `{"metadata":{"name":"item-%d"}}`, n)))
	}
	var ended int
	for _, watch := range watches {
		if _, err := watch.next(); errors.Is(err, io.EOF) {
			ended++
		} else if err != nil {
			t.Errorf("a watch broke with %v, want a clean end", err)
		}
	}
	if ended == 0 || ended == len(watches) {
		t.Errorf("%d of %d watches ended, want those of one upstream", ended, len(watches))
	}

	check(t, second.Start(t.Context()))
	waitForMetric(t, s, "seawall_upstream_ready", secondLabel, 1)
	eventually(t, spreads)
	if dials := c.dials.Load(); dials != 1 {
		t.Errorf("the client made %d connections, want 1", dials)
	}
}
