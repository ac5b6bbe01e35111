package mirror

import (
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestACopyOpensForManyAllowedClientsAtRealCostAndClosesAfterThem(t *testing.T) {
	overConnections := func(_ *rig, req *exchange.Request, client int) {
		req.Client, req.Source = exchange.Client{Workload: "tenant", Name: "10.0.0.1", ByAddress: true}, netip.AddrPortFrom(req.Source.Addr(), uint16(1000+client))
	}
	forbid := func(r *rig, forbidden bool) {
		r.forbidden.Store(forbidden)
		if r.upstream = stagetest.Answer(http.StatusOK); forbidden {
			r.upstream = stagetest.Answer(http.StatusForbidden)
		}
	}
	for name, tt := range map[string]struct {
		clients int
		cost    time.Duration
		before  func(r *rig, req *exchange.Request, client int)
		want    copies.State
	}{
		"a fleet":        {fleetSize, heavy, nil, copies.Open},
		"too few":        {fleetSize - 1, heavy, nil, ""},
		"at little cost": {fleetSize, exchange.LightCost, nil, ""},
		"a fleet that is only ever queued": {fleetSize, heavy, func(r *rig, _ *exchange.Request, _ int) {
			r.congested.Store(true)
			r.upstream = stagetest.Answer(http.StatusTooManyRequests)
		}, copies.Open},
		"strangers": {fleetSize, heavy, func(r *rig, _ *exchange.Request, client int) {
			r.congested.Store(client%2 == 0)
			forbid(r, true)
		}, ""},
		"a cheap fleet whose costly requests are forbidden": {fleetSize, exchange.LightCost, func(r *rig, _ *exchange.Request, client int) {
			forbid(r, true)
			r.serve(r.request(client, anyState+"&watch=1", heavy))
			forbid(r, false)
		}, ""},
		"one client's connections": {fleetSize, heavy, overConnections, ""},
		"a storm from one address": {fleetSize, heavy, func(r *rig, req *exchange.Request, client int) {
			overConnections(r, req, client)
			req.Storming = true
		}, copies.Open},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, "auto")
				for i := range 3000 { // for five minutes
					req := r.request(i%tt.clients, anyState, tt.cost)
					if tt.before != nil {
						tt.before(r, req, i%tt.clients)
					}
					r.serve(req)
					time.Sleep(100 * time.Millisecond)
				}
				if got := r.state(); got != tt.want || r.apiserver.Loads.Load() > 1 {
					t.Fatalf("after %d loads the copy is %q, want %q", r.apiserver.Loads.Load(), got, tt.want)
				}
				if time.Sleep(3 * time.Minute); r.state() == copies.Open {
					t.Error("it stays open with no clients")
				}
			})
		})
	}
}
