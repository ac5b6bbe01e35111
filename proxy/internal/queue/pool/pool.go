// Package pool connects requests to fair queues, for every stage that has a
// pool of seats.
package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// A Queue bounds each level's wait for a pool's seats.
type Queue struct {
	MaxWait time.Duration
	// FirstLoadWait is longer, since many clients give up for good if they cannot start.
	FirstLoadWait time.Duration
	MaxLength     int
}

// Hold returns the Stay of a load, which keeps a first one in its queue for up to FirstLoadWait.
// Informers that are slow to watch pass for a storm, so only one that is seen to repeat ends that.
func (q Queue) Hold(req *exchange.Request) func() bool {
	return func() bool {
		if req.Load.Repeats && req.Load.Verdict.Repeats.Load() {
			req.Storming = true
			return false
		}
		return req.Load.Rank != exchange.Repeat && time.Since(req.Arrived)+q.MaxWait <= q.FirstLoadWait
	}
}

// StormRetryAfter spreads a storm's retries over ten seconds and more.
const StormRetryAfter = 10 * time.Second

// A Pool is a named set of seats that the priority levels share.
type Pool struct {
	*fairqueue.Pool
	name   string
	waited [exchange.Levels]prometheus.Observer
}

// Config returns that of a fair queue for the levels.
func (q Queue) Config() fairqueue.Config {
	return fairqueue.Config{Shares: exchange.Shares(), MaxQueued: q.MaxLength, MaxWait: q.MaxWait}
}

// New returns a pool, and exports its metrics.
func New(name string, config fairqueue.Config, registry prometheus.Registerer) *Pool {
	p := &Pool{name: name, Pool: fairqueue.New(config)}
	registry.MustRegister(p.Collector(name, func(level int) string { return exchange.Level(level).String() }))
	waited := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:        "seawall_admission_wait_seconds",
		Help:        "Time that admitted requests waited for a seat.",
		ConstLabels: prometheus.Labels{"pool": name},
		Buckets:     []float64{.001, .01, .1, .5, 1, 2.5, 5, 15, 60},
	}, []string{"level"})
	for level := range p.waited {
		p.waited[level] = waited.WithLabelValues(exchange.Level(level).String())
	}
	return p
}

// ClaimOf charges a request to its own client.
func ClaimOf(req *exchange.Request) fairqueue.Claim {
	return fairqueue.Claim{Level: int(req.Level), Workload: req.Client.Workload, Client: req.Client.Name}
}

// Take waits for a seat, and records a wait under a reason. Break-glass gets a nil one at once,
// and so does a request that is withdrawn.
func (p *Pool) Take(req *exchange.Request, claim fairqueue.Claim, reason exchange.Reason) (*fairqueue.Seat, *status.Refusal) {
	level := exchange.Level(claim.Level)
	if req.Exempt() {
		return nil, nil
	}
	if req.Observed() {
		seat, hadRoom := p.Force(claim)
		if !hadRoom {
			req.Enforce(reason)
		}
		return seat, nil
	}
	start := time.Now()
	claim.Waited = req.Queued
	seat, err := p.Acquire(req.Context(), claim)
	waited := time.Since(start)
	if errors.Is(err, fairqueue.ErrWithdrawn) {
		req.Withdrawn = true
		return nil, nil
	}
	req.Waited(waited, reason)
	if err != nil {
		return nil, p.refusal(req, level, err)
	}
	p.waited[level].Observe(waited.Seconds())
	return seat, nil
}

func (p *Pool) refusal(req *exchange.Request, level exchange.Level, err error) *status.Refusal {
	if req.Storming {
		refusal := status.TooManyRequests(exchange.Storm, "seawall: many clients keep repeating this costly request, so they share "+
			"the apiserver's spare time. Watch instead of polling, or narrow it, as with fieldSelector=spec.nodeName=<your node>.")
		refusal.RetryAfter = StormRetryAfter
		return refusal
	}
	reason := exchange.Cancelled
	switch {
	case errors.Is(err, fairqueue.ErrFull):
		reason = "queue-full"
	case errors.Is(err, fairqueue.ErrTimeout), errors.Is(err, context.DeadlineExceeded):
		reason = "queue-timeout"
	}
	return status.TooManyRequests(reason, fmt.Sprintf(
		"seawall: the apiserver is busy, and this request got no seat in the pool %s at level %s: %v. Send fewer at once.",
		p.name, level, err))
}
