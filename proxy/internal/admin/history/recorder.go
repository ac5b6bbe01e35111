// Package history keeps what was asked and how it ended, minute by minute, with each storm.
//
// Requests only add to the table of usage, which they do anyway. Everything here happens
// apart from them, so a disk that is full or hangs loses history and nothing else.
package history

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

// maxEventsInAMinute bounds what a flapping upstream can add.
const maxEventsInAMinute = 100

// Sources are what a Recorder reads.
type Sources struct {
	Usage     *usage.Table
	Storms    func() []storm.Storm
	Observing func() bool
	// Nodes, if not nil, returns how many the cluster has.
	Nodes func() int64
}

// A Recorder makes a record of each minute. It is not safe for concurrent use.
type Recorder struct {
	config Sources
	keep   func(*policyv1.History)

	ticked *timestamppb.Timestamp
	minute *Summary
	events []*policyv1.WatchEventsResponse
	recent []second
	storms map[stormKey]*activeStorm
	ended  []*policyv1.PastStorm
	// The mode may change within a minute.
	observed, enforced bool
}

// NewRecorder returns one that gives each minute's record to keep.
func NewRecorder(sources Sources, start time.Time, keep func(*policyv1.History)) *Recorder {
	return &Recorder{config: sources, keep: keep, ticked: timestamppb.New(start), minute: NewSummary()}
}

// Tick takes in what was counted since the last one, which should be a second ago.
func (r *Recorder) Tick(now time.Time) {
	drained, light := r.config.Usage.Drain()
	latest := second{from: r.ticked, until: timestamppb.New(now), drained: drained, light: lightMessage(light)}
	r.ticked = latest.until
	r.noteMode()
	if len(drained) > 0 {
		period := &policyv1.Period{Start: latest.from, Tally: new(policyv1.Tally), Light: latest.light}
		for _, totals := range drained {
			row := totalsMessage(totals, latest.until)
			latest.rows = append(latest.rows, row)
			addTally(period.Tally, row.Tally, false)
		}
		r.minute.AddLater(&policyv1.History{From: latest.from, Until: latest.until, Totals: latest.rows, Periods: []*policyv1.Period{period}})
	}
	r.followStorms(r.config.Storms(), latest)
	if !now.Truncate(time.Minute).Equal(latest.from.AsTime().Truncate(time.Minute)) {
		r.Close()
	}
}

func (r *Recorder) noteMode() {
	observing := r.config.Observing != nil && r.config.Observing()
	r.observed, r.enforced = r.observed || observing, r.enforced || !observing
}

// Note adds an event to the present minute.
func (r *Recorder) Note(event *policyv1.WatchEventsResponse) {
	if len(r.events) < maxEventsInAMinute {
		r.events = append(r.events, event)
	}
}

// Close ends the present minute, even if it is not over.
func (r *Recorder) Close() {
	if record := r.record(r.minute); record != nil {
		r.keep(record)
	}
	r.minute, r.events, r.ended, r.observed, r.enforced = NewSummary(), nil, nil, false, false
}

// soFar returns the present minute, or nil.
func (r *Recorder) soFar() *policyv1.History {
	clone := NewSummary()
	clone.sum = proto.CloneOf(r.minute.sum)
	for key, row := range r.minute.rows {
		clone.rows[key] = proto.CloneOf(row)
	}
	for _, period := range r.minute.periods {
		clone.addPeriod(period)
	}
	return r.record(clone)
}

// record makes minute unusable. It returns nil if nothing has happened.
func (r *Recorder) record(minute *Summary) *policyv1.History {
	minute.AddLater(&policyv1.History{Storms: r.ended, Events: r.events})
	for _, f := range r.storms {
		minute.addStorm(f.PastStorm)
	}
	minute.foldShapes()
	record := minute.result(rowsOfAMinute)
	if len(record.Totals)+len(record.Storms)+len(record.Events) == 0 {
		return nil
	}
	for _, row := range record.Totals {
		row.CostliestMinute = row.Tally.Cost
	}
	record.From, record.Until = earlier(record.From, r.ticked), r.ticked
	r.noteMode()
	record.Observed, record.Enforced = r.observed, r.enforced
	if r.config.Nodes != nil {
		record.Nodes = uint32(r.config.Nodes())
	}
	return record
}
