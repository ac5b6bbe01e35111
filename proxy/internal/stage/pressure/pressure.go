// Package pressure sheds the lowest levels as seawall nears its memory limit.
package pressure

import (
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

const sampleInterval = 100 * time.Millisecond

// A Severity says how much is shed.
type Severity int32

// The severities. Each takes in those before it.
const (
	Calm     Severity = iota
	High              // refuses the lowest level, and workloads' watches and LISTs
	Severe            // refuses workloads, and ends their watches
	Critical          // refuses all watches and LISTs but break-glass's
)

// thresholds are the percentages of the limit at which the severities begin. The rest is for
// garbage, the program itself and the kernel's buffers.
type thresholds [Critical + 1]int64

var (
	usual = thresholds{High: 60, Severe: 70, Critical: 78}
	// lastResort holds even while observing, since a seawall that is killed drops everyone.
	lastResort = thresholds{High: 70, Severe: 74, Critical: 78}
)

func (t thresholds) severity(inUse, limit int64) Severity {
	severity := Critical
	for severity > Calm && inUse < limit/100*t[severity] {
		severity--
	}
	return severity
}

// A Gauge is the stage that sheds.
type Gauge struct {
	limit   int64
	inUse   func() int64
	collect func()
	log     *slog.Logger

	severity, danger atomic.Int32
}

// New returns a gauge for a limit in bytes. With none, it never sheds.
func New(limit int64, log *slog.Logger, registry prometheus.Registerer) *Gauge {
	g := &Gauge{limit: limit, inUse: liveMemory, collect: runtime.GC, log: log}
	gauge := func(name, help string, value func() int64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("seawall_memory_limit_bytes", "The memory limit, or 0 for none.", func() int64 { return limit })
	gauge("seawall_memory_live_bytes", "Memory in use, garbage aside.", liveMemory)
	gauge("seawall_memory_shedding_stage", "0 while nothing is shed for memory, up to 3.", func() int64 { return int64(g.Severity()) })
	return g
}

// liveMemory counts the heap as the last collection found it.
func liveMemory() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	live := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	for _, heap := range samples[2:] {
		live -= heap.Value.Uint64()
	}
	return int64(live)
}

// Severity returns the present one.
func (g *Gauge) Severity() Severity { return Severity(g.severity.Load()) }

// Danger returns the severity that holds even while observing.
func (g *Gauge) Danger() Severity { return Severity(g.danger.Load()) }

// Run follows the memory in use until ctx ends.
func (g *Gauge) Run(ctx context.Context) {
	if g.limit == 0 {
		return
	}
	var collected, logged time.Time
	wait.UntilWithContext(ctx, func(context.Context) {
		// Shedding stops the allocation that would bring on the next collection.
		if g.Severity() > Calm && time.Since(collected) > 2*time.Second {
			g.collect()
			collected = time.Now()
		}
		inUse := g.inUse()
		severity := usual.severity(inUse, g.limit)
		g.severity.Store(int32(severity))
		g.danger.Store(int32(lastResort.severity(inUse, g.limit)))
		if severity > Calm && time.Since(logged) > time.Minute {
			g.log.Warn("shedding requests for lack of memory", "stage", int(severity), "bytes", inUse, "limit", g.limit)
			logged = time.Now()
		}
	}, sampleInterval)
}

func short(vital bool) *status.Refusal {
	return &status.Refusal{Code: http.StatusTooManyRequests, Reason: "memory", RetryAfter: 5 * time.Second, Vital: vital,
		Message: "seawall is near its memory limit, and serves higher levels first. Its operator can raise the limit or add replicas."}
}

// Check refuses what is shed at present.
func (g *Gauge) Check(req *exchange.Request) *status.Refusal {
	if g.Severity().sheds(req) {
		return short(g.Danger().sheds(req))
	}
	return nil
}

// CheckBeforeBody keeps slow senders from gathering while their bodies are awaited. A rule may yet
// raise their level, so it acts only as a last resort.
func (g *Gauge) CheckBeforeBody(req *exchange.Request) *status.Refusal {
	if req.ContentLength == 0 && len(req.Payload) == 0 || g.Severity() < Critical {
		return nil
	}
	return g.Check(req)
}

func (s Severity) sheds(req *exchange.Request) bool {
	holdsMemory := req.Kind == exchange.Watch || req.Kind == exchange.List
	switch {
	case req.Kind == exchange.Probe:
		return false
	case req.Level == exchange.Lowest:
		return s >= High
	case req.Level == exchange.Workloads:
		return s >= Severe || s >= High && holdsMemory
	default:
		return s >= Critical && (holdsMemory || req.Kind == exchange.Stream)
	}
}
