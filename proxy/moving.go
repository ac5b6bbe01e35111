package proxy

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/pressure"
	"seawall.dev/seawall/proxy/internal/stage/watches"
)

const (
	// overloadedAfter is how many seconds in a row it takes to shed connections.
	overloadedAfter = 5

	drainStep     = 250 * time.Millisecond
	leastPerStep  = 25
	shutdownLimit = 10 * time.Second
)

// keepBalance moves watches between upstreams, and clients between replicas.
func (s *Server) keepBalance(ctx context.Context) {
	p := s.parts
	var cpu processors
	overloaded := 0
	wait.UntilWithContext(ctx, func(context.Context) {
		p.watches.Drift(s.upstreams, s.config.RebalanceWatchesAfter)
		if s.noUpstream() {
			p.watches.End("upstream-down", watches.All, func(*watches.Watch) bool { return true })
		}
		if p.memory.Danger() >= pressure.Severe || p.memory.Severity() >= pressure.Severe && !s.observing.Load() {
			p.watches.End("memory", 4*p.watches.Pace(), func(w *watches.Watch) bool { return w.Level >= exchange.Workloads })
		}
		if s.observing.Load() {
			p.watches.End("observe", p.watches.Pace(), (*watches.Watch).Mirrored) // those from before the mode changed
			return
		}
		overloaded++
		if !cpu.busy() && p.memory.Severity() == pressure.Calm && !s.listener.NearlyFull() {
			overloaded = 0
		}
		if overloaded >= overloadedAfter && s.config.GoawayRate > 0 {
			s.listener.Shed(s.config.GoawayRate, "overload")
			p.watches.End("overload", p.watches.Pace(), func(w *watches.Watch) bool {
				return w.Resumable && w.Underway() && w.Connection.Leaving.Load()
			})
		}
	}, time.Second)
}

// noUpstream reports whether clients are better off with another replica, whose apiserver may be up.
func (s *Server) noUpstream() bool {
	return s.config.PrivateUpstreams && s.config.GoawayRate > 0 && s.upstreams.Gone()
}

// drain gives balancers time to notice, then sends clients away a few at a time,
// so that the other replicas do not get them all at once.
func (s *Server) drain(front *http.Server) error {
	s.draining.Store(true)
	s.log.Info("shutting down", "delay", s.config.ShutdownDelay.String(), "connections", s.listener.Open())
	time.Sleep(s.config.ShutdownDelay)
	s.listener.Close()
	perStep := max(leastPerStep, s.listener.Open()/max(int(s.config.ShutdownDrain/drainStep), 1)+1)
	for s.listener.Shed(perStep, "shutdown") > 0 {
		s.parts.watches.End("shutdown", watches.All, func(w *watches.Watch) bool { return w.Connection.Leaving.Load() })
		time.Sleep(drainStep)
	}

	ctx, cancel := context.WithTimeout(context.Background(), shutdownLimit)
	defer cancel()
	front.RegisterOnShutdown(s.parts.watches.Close)
	_ = front.Shutdown(ctx) // it may also find the listener closed
	if ctx.Err() != nil {
		s.log.Warn("closing requests that are still open", "after", shutdownLimit.String())
		return front.Close()
	}
	return nil
}
