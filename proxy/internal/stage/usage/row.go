package usage

import (
	"strings"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// Rates are averages over windowSeconds.
	windowSeconds = 10
	// A client counts for clientMemory after its last request began.
	clientMemory = time.Minute
)

type row struct {
	key
	table *Table

	mu      sync.Mutex
	seconds [windowSeconds + 1]tally // the last one may still be running
	clients map[exchange.Client]*clientUse
	level   exchange.Level
	// open counts requests in progress.
	open, watches int
	last, stormed time.Time
	// watchesByResult has the open ones by their result at the mirror.
	watchesByResult resultCounts
	// These say how some of its clients' pods are named.
	daemonSetPods, deploymentPods bool
	// undrained says that the table knows of what it has gained.
	gained    Totals
	undrained bool
}

type tally struct {
	second          int64
	requests, bytes int64
	written, errors int64
	endings         [exchange.Endings]int32
	cost            time.Duration
	byResult        resultCounts
}

type clientUse struct {
	exchange.Sender
	first, last, stormed time.Time
	watches              int
	questions            []question
}

func (r *row) tallyAt(now time.Time) *tally {
	second := now.Unix()
	t := &r.seconds[second%int64(len(r.seconds))]
	if t.second != second {
		*t = tally{second: second}
	}
	return t
}

// arrive returns nil for a client that there is no room for.
func (r *row) arrive(req *exchange.Request) *clientUse {
	room := &r.table.room
	work, cost := req.Price.Work(), req.Cost() // events are counted for the watches that get them
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.table.now()
	t := r.tallyAt(now)
	t.requests++
	t.cost += work
	r.gains().Cost += work
	r.level, r.last = req.CallerLevel, now
	r.open++

	seen := r.clients[req.Client]
	if seen == nil && (room.clientUses.Load() > 0 || len(r.clients) < freeClientUses) {
		room.clientUses.Add(-1)
		seen = &clientUse{first: now}
		daemonSet, deployment := namedAs(req.Client)
		r.daemonSetPods, r.deploymentPods = r.daemonSetPods || daemonSet, r.deploymentPods || deployment
		r.clients[req.Client] = seen
	}
	if seen != nil {
		sender := req.Sender()
		if known := seen.UserAgent; known != "" && strings.HasPrefix(sender.UserAgent, known) {
			sender.UserAgent = known
		} else {
			sender.UserAgent = exchange.Clip(sender.UserAgent)
		}
		seen.Sender, seen.last = sender, now
		if !mayBeForced(req) {
			seen.ask(req, cost, false, now, &room.questions)
		}
	}
	r.countWatch(req, seen, 1)
	return seen
}

func (r *row) leave(req *exchange.Request, seen *clientUse) {
	force := mayBeForced(req) && isForced(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	if mayBeForced(req) && seen != nil && r.clients[req.Client] == seen {
		seen.ask(req, req.Cost(), force, r.table.now(), &r.table.room.questions)
	}
	if written, failed := req.Written(), req.UpstreamFailed(); written > 0 || failed {
		t, gains := r.tallyAt(r.table.now()), r.gains()
		if t.written, gains.Written = t.written+written, gains.Written+written; failed {
			t.errors, gains.Errors = t.errors+1, gains.Errors+1
		}
	}
	r.open--
	r.countWatch(req, seen, -1)
}

func (r *row) countWatch(req *exchange.Request, seen *clientUse, change int) {
	if req.Kind == exchange.Watch {
		r.watches += change
		if seen != nil {
			seen.watches += change
		}
	}
}

func (r *row) AddBytes(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tallyAt(r.table.now()).bytes += int64(n)
	r.gains().Bytes += int64(n)
}

func (r *row) addEvents(sent exchange.Events) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tallyAt(r.table.now()).cost += sent.Cost
	gains := r.gains()
	gains.Cost, gains.EventCost = gains.Cost+sent.Cost, gains.EventCost+sent.Cost
}

func (r *row) sweep() {
	room := &r.table.room
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.table.now()
	for client, seen := range r.clients {
		room.questions.Add(seen.forget(now))
		if seen.watches == 0 && now.Sub(seen.last) > clientMemory {
			delete(r.clients, client)
			room.clientUses.Add(1)
			room.questions.Add(int64(max(len(seen.questions)-1, 0)))
		}
	}
}

func (r *row) idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open == 0 && len(r.clients) == 0 && !r.undrained && r.table.now().Sub(r.last) > clientMemory
}

func (r *row) storming(now time.Time) bool { return now.Sub(r.stormed) < windowSeconds*time.Second }

func (r *row) report() Row {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.table.now()
	report := Row{
		Workload: r.workload, Shape: r.shape, Level: r.level, Clients: len(r.clients), Watches: r.watches,
		Storming: r.storming(now),
	}
	span := windowSeconds + float64(now.Nanosecond())/float64(time.Second)
	for _, t := range r.seconds {
		if age := now.Unix() - t.second; 0 <= age && age <= windowSeconds {
			report.Cost += t.cost.Seconds() / span
			report.Requests += float64(t.requests) / span
			report.Refusals += float64(t.endings[exchange.WasRefused]) / span
			report.WouldDelay += float64(t.endings[exchange.WouldDelay]) / span
			report.WouldRefuse += float64(t.endings[exchange.WouldRefuse]) / span
			report.Bytes += float64(t.bytes) / span
			report.Written += float64(t.written) / span
			report.Errors += float64(t.errors) / span
			for result, requests := range t.byResult {
				report.addMirrorUse(result, MirrorUse{Requests: float64(requests) / span})
			}
		}
	}
	for result, watches := range r.watchesByResult {
		report.addMirrorUse(result, MirrorUse{Watches: watches})
	}
	return report
}
