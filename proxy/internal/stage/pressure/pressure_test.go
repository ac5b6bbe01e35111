package pressure

import (
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestTheLowestLevelsAreShedFirstAndComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var measured, actual atomic.Int64
		g := New(100, stagetest.Log, prometheus.NewRegistry())
		g.inUse, g.collect = measured.Load, func() { measured.Store(actual.Load()) }
		go g.Run(t.Context())
		lowestServed := func(line string, observing bool) exchange.Level {
			for level := exchange.Lowest; ; level-- {
				req := stagetest.Request(stagetest.User("u"), line)
				req.Level, req.CallerLevel, req.Gate.Observing = level, level, observing
				if stagetest.Serve(chain.Stage{Name: "pressure", Check: g.Check}.Wrap(stagetest.Answer(http.StatusOK)), req).Code == http.StatusOK {
					return level
				}
			}
		}
		for _, tt := range []struct {
			percent                                int64
			get, watch, observedGet, observedWatch exchange.Level
		}{
			{59, exchange.Lowest, exchange.Lowest, exchange.Lowest, exchange.Lowest},
			{60, exchange.Workloads, exchange.People, exchange.Lowest, exchange.Lowest},
			{70, exchange.People, exchange.People, exchange.Workloads, exchange.People},
			{74, exchange.People, exchange.People, exchange.People, exchange.People},
			{99, exchange.People, exchange.BreakGlass, exchange.People, exchange.BreakGlass},
			{10, exchange.Lowest, exchange.Lowest, exchange.Lowest, exchange.Lowest},
		} {
			actual.Store(tt.percent)
			measured.Store(max(measured.Load(), tt.percent)) // only a collection shows a fall
			time.Sleep(3 * time.Second)
			for observing, want := range map[bool][2]exchange.Level{false: {tt.get, tt.watch}, true: {tt.observedGet, tt.observedWatch}} {
				if got := [2]exchange.Level{lowestServed("GET /api", observing), lowestServed("GET /api/v1/pods?watch=1", observing)}; got != want {
					t.Errorf("at %d%%, observing %v: GETs and watches are served down to %v, want %v", tt.percent, observing, got, want)
				}
			}
		}
	})
}

func TestLiveMemoryCountsWhatIsHeldAndNoGarbage(t *testing.T) {
	const size = 64 << 20
	held := make([]byte, size)
	runtime.GC()
	with := liveMemory()
	runtime.KeepAlive(held)
	runtime.GC()
	if freed := with - liveMemory(); freed < size*9/10 || freed > size*11/10 {
		t.Errorf("dropping %d bytes freed %d", size, freed)
	}
}
