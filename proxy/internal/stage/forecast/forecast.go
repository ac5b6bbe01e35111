// Package forecast says how an observed request would have fared in the queues.
//
// The real queues cannot tell. While nothing is held back, a storm overfills them and slows the
// apiserver, so every bystander would seem to wait. This keeps a backlog of cost for each fleet
// instead, which drains as fair queues would drain it: evenly, and a storm's last. Only a
// fleet's own backlog delays it.
package forecast

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// maxBacklogs bounds the fleets that wait. Past it, newcomers are taken to pass.
const maxBacklogs = 1024

// Config sets up a Forecaster.
type Config struct {
	// Seats returns how many seconds of heavy work this replica may have done in each second.
	Seats func() float64
	Queue pool.Queue
	Now   exchange.Clock
}

// A Forecaster is the stage.
type Forecaster struct {
	config Config

	mu       sync.Mutex
	drained  time.Time
	backlogs []*backlog
}

type backlog struct {
	fleet    string
	storming bool
	seconds  float64
}

// New returns a forecaster whose queues are empty.
func New(config Config) *Forecaster { return &Forecaster{config: config} }

// Foresee gives an observed request its forecast.
func (f *Forecaster) Foresee(req *exchange.Request) {
	if !req.Observed() || req.Exempt() || req.Rehearsal != nil || req.SparedRefusal() != "" || slices.Contains(req.Spared, exchange.AnswerMirror) {
		return
	}
	fleet, storming, patience := req.Client.Workload, req.InStorm(), f.config.Queue.MaxWait
	switch load := req.Load; {
	case load != nil && load.Heavy():
		if fleet = cmp.Or(load.Fleet, fleet); load.Rank != exchange.Repeat && !storming {
			patience = max(patience, f.config.Queue.FirstLoadWait)
		}
	case !storming:
		return
	}
	wait := f.join(fleet, storming, req.Work(), patience)
	reason := exchange.Reason("queue-heavy-loads")
	switch {
	case storming:
		reason = exchange.Storm
	case wait > patience:
		reason = "queue-timeout"
	}
	if wait >= exchange.NoticeableWait {
		req.Forecast = exchange.Forecast{Reason: reason, Wait: min(wait, patience), Refused: wait > patience}
	}
}

// join returns a request's wait, and adds its work unless it would have given up.
func (f *Forecaster) join(fleet string, storming bool, work, patience time.Duration) time.Duration {
	seats, now := f.config.Seats(), f.config.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drain(seats * max(now.Sub(f.drained).Seconds(), 0))
	f.drained = now

	i := slices.IndexFunc(f.backlogs, func(b *backlog) bool { return b.fleet == fleet })
	if i < 0 {
		if len(f.backlogs) == maxBacklogs {
			return 0
		}
		i, f.backlogs = len(f.backlogs), append(f.backlogs, &backlog{fleet: fleet})
	}
	own := f.backlogs[i]
	if storming && !own.storming {
		own.storming, own.seconds = true, min(own.seconds, seats*patience.Seconds()) // its held loads are refused
	}
	var ahead float64
	for _, other := range f.backlogs {
		switch {
		case other.storming == own.storming:
			ahead += min(other.seconds, own.seconds)
		case own.storming:
			ahead += other.seconds
		}
	}
	wait := time.Duration(ahead / seats * float64(time.Second))
	if wait <= patience {
		own.seconds += work.Seconds()
	}
	return wait
}

// drain shares out so many seconds of work.
func (f *Forecaster) drain(seconds float64) {
	slices.SortFunc(f.backlogs, func(a, b *backlog) int { return cmp.Compare(a.seconds, b.seconds) })
	for _, storming := range []bool{false, true} {
		sharing := 0
		for _, b := range f.backlogs {
			if b.storming == storming {
				sharing++
			}
		}
		for _, b := range f.backlogs {
			if b.storming == storming {
				done := min(b.seconds, seconds/float64(sharing))
				b.seconds, seconds, sharing = b.seconds-done, seconds-done, sharing-1
			}
		}
	}
	f.backlogs = slices.DeleteFunc(f.backlogs, func(b *backlog) bool { return b.seconds <= 0 })
}
