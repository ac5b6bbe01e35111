package replay

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/admin/auditlog"
	"seawall.dev/seawall/proxy/internal/admin/history"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const (
	// Past maxRunning, those that are nearest to their end are ended early.
	maxRunning = 100_000
	// After so long without a request all is forgotten, and the clock may leap.
	longestIdle = 12 * time.Minute
)

// A player takes requests through one seawall's steps.
type player struct {
	Config
	describing, pricing, judging chain.Chain
	estimator                    *estimator
	summary                      *history.Summary
	recorder                     *history.Recorder
	running                      schedule
	weight                       int
	nextTick                     time.Time
	counts
}

func newPlayer(config Config) *player {
	p := &player{Config: config, summary: history.NewSummary()}
	p.describing, p.pricing = config.Chain.Split("price")
	p.pricing, p.judging = p.pricing.Split("usage")
	p.estimator = newEstimator(config.Cores, config.AllowedDelay, p.play)
	return p
}

func (p *player) add(logged *auditlog.Request) {
	if req := requestOf(logged); req != nil {
		p.describing.Observe(req)
		p.estimator.add(newRun(req, logged))
	} else if !hasUser(logged) && logged.Code != http.StatusUnauthorized {
		p.nameless++
	}
}

func (p *player) play(r *run) {
	req := r.req
	if p.recorder == nil {
		p.nextTick = req.Arrived.Truncate(time.Second)
		p.recorder = history.NewRecorder(history.Sources{Usage: p.Usage, Storms: p.Storms.Storms, Observing: func() bool { return true }}, p.nextTick, p.summary.AddLater)
	}
	p.advance(req.Arrived)
	if r.cost > 0 {
		p.Pricer.Learn(req, r.cost)
	}
	p.pricing.Observe(req)
	call := p.Usage.Begin(req)
	if r.logged.Code == http.StatusForbidden {
		req.Status = r.logged.Code
	}
	p.judging.Observe(req)
	p.count(r)
	r.begin()
	p.running.add(r.ends(), func() { p.end(r, call) })
	for p.weight += r.logged.Weight(); p.weight > maxRunning; {
		p.running.take().do()
	}
}

// advance ends the requests, and does the chores, that are due until a moment.
func (p *player) advance(until time.Time) {
	leap := p.Cluster.now.Add(longestIdle)
	for {
		switch {
		case p.running.dueBy(until) && p.running[0].at.Before(p.nextTick):
			ending := p.running.take()
			p.Cluster.now = ending.at
			ending.do()
		case p.nextTick.After(until):
			p.Cluster.now = until
			return
		default:
			if p.tick(); p.nextTick.After(leap) && until.Sub(p.nextTick) > time.Second {
				p.nextTick = until.Truncate(time.Second)
			}
		}
	}
}

func (p *player) tick() {
	now := p.nextTick
	p.Cluster.now, p.nextTick = now, now.Add(storm.JudgeInterval)
	if p.Storms.Judge(); now.Nanosecond() == 0 {
		p.recorder.Tick(now)
	}
	if now.UnixNano()%int64(usage.SweepInterval) == 0 {
		p.Usage.Sweep()
	}
}

// finish ends what still runs without moving the clock, so that the history ends with the log.
func (p *player) finish() {
	if p.estimator.finish(); p.recorder == nil {
		return
	}
	last := p.Cluster.now.Truncate(time.Second).Add(time.Second)
	p.advance(last.Add(-time.Nanosecond))
	for _, ending := range p.running {
		p.Cluster.now = ending.at
		ending.do()
	}
	p.Cluster.now = last
	p.recorder.Tick(last)
	p.recorder.Close()
}

// unmeasured is how every load is delivered, since the estimator has already told its cost.
var unmeasured = exchange.Delivery{Complete: true, FromMemory: true}

func (r *run) begin() {
	// One that the apiserver turned away only waited there.
	if r.served() || r.failed() {
		r.req.Sending()
	}
	if r.staysOpen() && r.logged.Code != 0 {
		r.req.Responded(&http.Response{StatusCode: r.logged.Code})
		if r.req.Load != nil && r.served() && !r.timed {
			r.req.Load.Delivered(unmeasured)
		}
	}
}

func (p *player) end(r *run, call *usage.Call) {
	req := r.req
	p.weight -= r.logged.Weight()
	if req.Status == 0 && r.logged.Code != 0 {
		req.Responded(&http.Response{StatusCode: r.logged.Code})
	}
	if req.Load != nil && r.served() && r.logged.Ended {
		req.Load.Delivered(unmeasured)
	}
	call.End(true)
	req.End()
}
