// Package replay takes the requests of an audit log through the steps that decide, on the log's
// clock, and records them as a seawall under --observe would have.
package replay

import (
	"container/heap"
	"context"
	"net/http"
	"time"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/admin/auditlog"
	"seawall.dev/seawall/proxy/internal/admin/history"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const (
	// longestRun is how long a request is followed. A watch that lasts longer has settled.
	longestRun = time.Minute
	// Past maxRunning, those that are nearest to their end are ended early.
	maxRunning = 100_000
	// After so long without a request all is forgotten, and the clock may leap.
	longestLull = 12 * time.Minute
)

// Config has the parts of a seawall whose clock is that of Cluster.
type Config struct {
	Cluster *Cluster
	Chain   chain.Chain
	Usage   *usage.Table
	Storms  *storm.Guard
}

type player struct {
	Config
	describing, judging chain.Chain
	summary             *history.Summary
	recorder            *history.Recorder
	running             byEnd
	weight              int
	nextTick            time.Time
}

// Run returns the history of the files.
func Run(ctx context.Context, config Config, files []auditlog.File) (*policyv1.History, error) {
	p := &player{Config: config, summary: history.NewSummary()}
	p.describing, p.judging = config.Chain.Split("usage")
	gaps, err := auditlog.Read(ctx, files, p.play)
	if err != nil {
		return nil, err
	}
	if p.recorder != nil {
		p.finish()
	}
	for _, gap := range gaps {
		p.summary.Miss(gap)
	}
	result := p.summary.Result()
	result.Replayed = true
	return result, nil
}

func (p *player) play(logged *auditlog.Request) {
	req := requestOf(logged)
	if req == nil {
		return
	}
	if p.recorder == nil {
		p.nextTick = logged.Arrived.Truncate(time.Second)
		p.recorder = history.NewRecorder(history.Sources{Usage: p.Usage, Storms: p.Storms.Storms, Observing: true}, p.nextTick, p.summary.AddLater)
	}
	p.advance(logged.Arrived)
	p.describing.Observe(req)
	r := &run{req: req, call: p.Usage.Begin(req), logged: *logged, ends: logged.Arrived.Add(min(logged.Took, longestRun))}
	p.judging.Observe(req)
	if !logged.Ended && (req.Kind == exchange.Watch || logged.Lost) {
		r.ends = logged.Arrived.Add(longestRun)
	}
	p.begin(r)
	heap.Push(&p.running, r)
	for p.weight += logged.Weight(); p.weight > maxRunning; {
		p.end(heap.Pop(&p.running).(*run))
	}
}

// advance ends the requests, and does the chores, that are due until a moment.
func (p *player) advance(until time.Time) {
	leap := p.Cluster.now.Add(longestLull)
	for {
		switch {
		case len(p.running) > 0 && !p.running[0].ends.After(until) && p.running[0].ends.Before(p.nextTick):
			r := heap.Pop(&p.running).(*run)
			p.Cluster.now = r.ends
			p.end(r)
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
	last := p.Cluster.now.Truncate(time.Second).Add(time.Second)
	p.advance(last.Add(-time.Nanosecond))
	for _, r := range p.running {
		p.Cluster.now = r.ends
		p.end(r)
	}
	p.Cluster.now = last
	p.recorder.Tick(last)
	p.recorder.Close()
}

// A run is a request between its arrival and its end.
type run struct {
	req    *exchange.Request
	call   *usage.Call
	logged auditlog.Request
	ends   time.Time
}

func (r *run) served() bool { return r.logged.Code/100 == 2 }

func (p *player) begin(r *run) {
	req := r.req
	if r.logged.Code == 0 && !r.logged.Lost {
		r.logged.Code = http.StatusOK // the log ends first
	}
	// One that the apiserver turned away only waited there, and slowed no other.
	if r.served() {
		req.Sending()
	}
	if req.Kind != exchange.Watch && req.Kind != exchange.Stream || r.logged.Lost {
		return
	}
	req.Responded(&http.Response{StatusCode: r.logged.Code})
	// The log does not say when a replay was over, but one that was dropped at once lasted no longer.
	// A narrow watch is more likely to have waited for its object.
	if req.Load != nil && r.served() && (!r.logged.Ended || !p.Cluster.Strained() || req.Scope >= exchange.NodeScope) {
		req.Load.Delivered(exchange.Delivery{Complete: true})
	}
}

func (p *player) end(r *run) {
	req := r.req
	p.weight -= r.logged.Weight()
	if req.Status == 0 && !r.logged.Lost {
		req.Responded(&http.Response{StatusCode: r.logged.Code})
	}
	if req.Load != nil && r.served() && r.logged.Ended {
		req.Load.Delivered(exchange.Delivery{Complete: true, Upstream: r.logged.Took})
	}
	if r.logged.Ended && r.served() && req.Info.IsResourceRequest && !req.Aggregated && (req.Kind == exchange.Read || req.CallerLevel == exchange.Heartbeats) {
		p.Cluster.learn(r.logged.Took)
	}
	r.call.End(true)
	req.End()
}

type byEnd []*run

func (h byEnd) Len() int           { return len(h) }
func (h byEnd) Less(i, j int) bool { return h[i].ends.Before(h[j].ends) }
func (h byEnd) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byEnd) Push(x any)        { *h = append(*h, x.(*run)) }

func (h *byEnd) Pop() any {
	last := (*h)[len(*h)-1]
	(*h)[len(*h)-1], *h = nil, (*h)[:len(*h)-1]
	return last
}
