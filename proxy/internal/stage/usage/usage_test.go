package usage

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stage/meter"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const clientUses = 1 << 14

func pod(i int) *exchange.Caller { return stagetest.Pod("telemetry", "agent", fmt.Sprint(i)) }

func TestRatesAreThoseOfTheLastSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := New(clientUses, time.Now)
		refusalSize := 0
		for i := range 300 {
			response := stagetest.Serve(meter.Wrap(table.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
				if i%2 == 0 {
					status.TooManyRequests("storm", "").Write(w, req)
					return
				}
				stagetest.Relay(w, req, http.Header{}, strings.NewReader(strings.Repeat("x", 1000)))
			})), stagetest.Priced(pod(i%7), "GET /api/v1/pods", 200*time.Millisecond))
			if i%2 == 0 {
				refusalSize = response.Body.Len()
			}
			time.Sleep(100 * time.Millisecond)
		}
		rows := table.Rows()
		got := rows[0]
		if off := math.Abs(got.Requests-10) + math.Abs(got.Refusals-5) + math.Abs(got.Bytes-5000-5*float64(refusalSize)) + math.Abs(got.Cost-2); len(rows) != 1 || off > 1e-6 || got.Clients != 7 {
			t.Errorf("got %+v", rows)
		}
	})
}

func TestOpenWatchesCountAndIdleRowsGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, end := New(clientUses, time.Now), make(chan struct{})
		go table.Run(t.Context())
		go stagetest.Serve(table.Wrap(func(http.ResponseWriter, *exchange.Request) { <-end }), stagetest.Request(pod(0), "GET /api/v1/pods?watch=1&resourceVersion=5"))
		stagetest.Serve(table.Wrap(stagetest.Answer(http.StatusOK)), stagetest.Request(pod(1), "GET /version"))
		table.Drain()
		time.Sleep(time.Hour)
		if rows, seen := table.Rows(), table.ClientUses(); len(rows) != 1 || rows[0].Watches != 1 || len(seen) != 1 || seen[0].Watches != 1 {
			t.Errorf("rows %+v, clientUses %+v", rows, seen)
		}
		close(end)
		synctest.Wait()
		table.Drain()
		if time.Sleep(2 * SweepInterval); len(table.Rows()) != 0 || len(table.byWorkload) != 0 || table.room.clientUses.Load() != clientUses {
			t.Errorf("left: %+v", table.Rows())
		}
	})
}

func TestInventedShapesCrowdNobodyOut(t *testing.T) {
	table := New(clientUses, time.Now)
	handler := table.Wrap(stagetest.Answer(http.StatusOK))
	for i := range 4 * maxRowsPerWorkload {
		stagetest.Serve(handler, stagetest.Request(pod(0), fmt.Sprint("GET /invented-", i, "/more")))
	}
	stagetest.Serve(handler, stagetest.Request(stagetest.User("admin"), "GET /healthz/etcd"))
	if _, own := table.rows[key{"admin", exchange.Shape{Verb: "get", Resource: "/healthz"}}]; !own || len(table.rows) != maxRowsPerWorkload+2 {
		t.Errorf("%d rows; another workload has its own: %v", len(table.rows), own)
	}
}
