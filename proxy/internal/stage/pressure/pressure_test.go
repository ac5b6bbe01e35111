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
		lowestServed := func(line string) exchange.Level {
			for level := exchange.Lowest; ; level-- {
				req := stagetest.Request(stagetest.User("u"), line)
				req.Level, req.CallerLevel = level, level
				if stagetest.Serve(chain.Check("pressure", g.Check).Wrap(stagetest.Answer(http.StatusOK)), req).Code == http.StatusOK {
					return level
				}
			}
		}
		for _, tt := range []struct {
			percent    int64
			get, watch exchange.Level
		}{
			{59, exchange.Lowest, exchange.Lowest}, {60, exchange.Workloads, exchange.People}, {70, exchange.People, exchange.People},
			{99, exchange.People, exchange.BreakGlass}, {10, exchange.Lowest, exchange.Lowest},
		} {
			actual.Store(tt.percent)
			measured.Store(max(measured.Load(), tt.percent)) // only a collection shows a fall
			time.Sleep(3 * time.Second)
			if get, watch := lowestServed("GET /api"), lowestServed("GET /api/v1/pods?watch=1"); get != tt.get || watch != tt.watch {
				t.Errorf("%+v: GETs are served down to %s, watches to %s", tt, get, watch)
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
