package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestStormIsSeenAcrossReplicas(t *testing.T) {
	set := startReplicas(t)
	set.members[0].operator.apply(t, "storms: {minCostPerSecond: "+modestStorm+"}")
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, listConfigMaps)
	// No replica has the ten clients that make a storm.
	const clients = 12
	var fleet []*client
	for i := range clients {
		fleet = append(fleet, connect(t, set.members[i%len(set.members)].Endpoint, workload.newPodToken(t)))
	}
	// Just heavy, and paced, since three seawalls with the race detector are slow.
	createConfigMap(t, shared, workload.namespace, "large", strings.Repeat("x", 800<<10))
	pollEvery(t, time.Second, fleet, get(configMapsPath(workload.namespace)))

	for _, r := range set.members {
		waitForMetric(t, r.Seawall, "seawall_storm_clients", labels{"workload": workload.user}, clients)
		wantAbove(t, r.Seawall, "seawall_proxy_requests_total", labels{"level": "lowest", "kind": "list"}, 0)
	}
	set.everywhere(t, func(r replica) error {
		top := query(t, r.operator, "top", new(policyv1.TopResponse))
		if rows := top.GetUsage(); len(rows) == 0 || rows[0].Workload != workload.user || !rows[0].Storm || rows[0].Clients != clients || len(top.GetStorms()) != 1 {
			return fmt.Errorf("top at %s does not show one storm of %d clients: %v", r.address, clients, top)
		}
		return nil
	})
}

func TestBusyReplicasDivideTheWindow(t *testing.T) {
	set := startReplicas(t)
	list := get(configMapsPath(heavyCollection(t)))
	isAtMost := func(r replica, part float64) error {
		metrics, err := r.Metrics(t.Context())
		check(t, err)
		own, whole := metrics.Sum("seawall_admission_limit_seats", labels{"pool": "window"}), metrics.Sum("seawall_upstream_heavy_limit_seats", nil)
		if own > part*whole*1.01 {
			return fmt.Errorf("%s has %v of %v cores", r.address, own, whole)
		}
		return nil
	}
	for _, r := range set.members[1:] {
		pollUntilDone(t, []*client{connect(t, r.Endpoint, shared.Admin)}, list)
	}
	eventually(t, func() error { return isAtMost(set.members[0], 1.0/3) })
	eventually(t, func() error { return isAtMost(set.members[1], 1.0/2) })
	connect(t, set.members[0].Endpoint, shared.Admin).expect(t, http.StatusOK, list)
}

func TestLimitHoldsForUnevenlyLoadedReplicas(t *testing.T) {
	const (
		perSecond = 50
		length    = 10 * time.Second
	)
	set := startReplicas(t)
	user := unique("spender")
	set.members[0].operator.apply(t, fmt.Sprintf(`rules:
  - {name: paced, match: {users: [%s]}, limit: {per: rule, requests: %d, every: 1s}}
  - {name: in-force, match: {users: [admin]}, deny: {}}`, user, perSecond))
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "in-force") })

	// One replica is offered more than the whole limit, and one less than a third.
	offered := []int{100, 30, 5}
	served := make([]atomic.Int64, len(offered))
	var sending sync.WaitGroup
	began := time.Now()
	for i, rate := range offered {
		id := newUser(t, shared, user)
		c := connect(t, set.members[i].Endpoint, id)
		sending.Go(func() {
			for tick := time.Tick(time.Second / time.Duration(rate)); time.Since(began) < length; <-tick {
				sending.Go(func() {
					got, err := c.try(t.Context(), discovery)
					if err == nil && got.code == http.StatusOK {
						served[i].Add(1)
					} else if err == nil {
						err = got.isToldToWait("paced")
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
	sending.Wait()

	// The budget starts full.
	allowed, total := perSecond*(1+time.Since(began).Seconds()), 0.0
	for i := range served {
		total += float64(served[i].Load())
		if t.Logf("offered %d a second, served %d in all", offered[i], served[i].Load()); served[i].Load() == 0 {
			t.Errorf("replica %d was starved", i)
		}
	}
	t.Logf("served %.0f of the %.0f that the limit allows: %+.1f%%", total, allowed, 100*(total/allowed-1))
	// A busy machine can only make it serve less, so that side is looser.
	if total > 1.1*allowed || total < 0.75*allowed {
		t.Errorf("served %.0f, want from 75%% to 110%% of %.0f", total, allowed)
	}
}
