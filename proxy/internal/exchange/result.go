package exchange

import (
	"slices"
	"strings"
	"time"
)

// NoticeableWait is how long a request must wait for seats to count as delayed.
const NoticeableWait = 100 * time.Millisecond

// The reason that a storm is given, and the measures that several stages look for.
const (
	Storm        Reason = "storm"
	Cancelled    Reason = "cancelled"
	DemoteStorm  Reason = "demote-storm"
	CacheReview  Reason = "cache-review"
	AnswerMirror Reason = "mirror"
)

// An Ending is how a request ended, or would have.
type Ending uint8

// The endings, in the order of the API's.
const (
	WasForwarded Ending = iota
	WasCached
	WasMirrored
	WasDelayed
	WasRefused
	WasAbandoned
	WouldCache
	WouldMirror
	WouldDelay
	WouldRefuse

	Endings = iota
)

// A Result is an ending, with its reason if that is a hindrance.
type Result struct {
	Ending Ending
	Reason Reason
	Rule   string
}

// A Forecast is how an observed request would have fared in the queues.
type Forecast struct {
	// Reason is empty if it would not have noticed them.
	Reason  Reason
	Wait    time.Duration
	Refused bool
}

// InStorm reports whether the request is part of one, even if that is only observed.
func (r *Request) InStorm() bool { return r.Storming || slices.Contains(r.Spared, DemoteStorm) }

// Waited adds a wait for a seat.
func (r *Request) Waited(wait time.Duration, where Reason) {
	if r.Queued += wait; r.Queued >= NoticeableWait && r.DelayedBy == "" {
		if r.DelayedBy = where; r.Storming {
			r.DelayedBy = Storm
		}
	}
}

// SparedRefusal returns the first refusal that was only observed, if any.
func (r *Request) SparedRefusal() Reason {
	for _, measure := range r.Spared {
		switch measure {
		case DemoteStorm, CacheReview, AnswerMirror, "share-list", "dry-run-first", "level-route", "rule-level", "rule-route":
		default:
			// A full pool says little while nothing is held back. The forecast stands in.
			if !strings.HasPrefix(string(measure), "queue-") {
				return measure
			}
		}
	}
	return ""
}

// Result sums up the outcome, and says how long the request waited or would have. It takes
// whether the client got its answer.
func (r *Request) Result(received bool) (Result, time.Duration) {
	by := func(ending Ending, reason Reason) Result {
		if strings.HasPrefix(string(reason), "rule-") {
			return Result{ending, reason, r.Rule}
		}
		return Result{Ending: ending, Reason: reason}
	}
	switch spared := r.SparedRefusal(); {
	case r.Refusal != "" && received:
		return by(WasRefused, r.Refusal), r.Queued
	case r.Refusal != "" && r.DelayedBy != "":
		return by(WasAbandoned, r.DelayedBy), r.Queued
	case spared != "":
		return by(WouldRefuse, spared), 0
	case r.Forecast.Refused:
		return by(WouldRefuse, r.Forecast.Reason), r.Forecast.Wait
	case r.Forecast.Reason != "":
		return by(WouldDelay, r.Forecast.Reason), r.Forecast.Wait
	case !received:
		return by(WasAbandoned, r.DelayedBy), r.Queued
	case slices.Contains(r.Spared, AnswerMirror):
		return Result{Ending: WouldMirror}, 0
	case slices.Contains(r.Spared, CacheReview):
		return Result{Ending: WouldCache}, 0
	case r.Mirror == Mirrored:
		return Result{Ending: WasMirrored}, 0
	case r.Cached:
		return Result{Ending: WasCached}, 0
	case r.DelayedBy != "":
		return by(WasDelayed, r.DelayedBy), r.Queued
	}
	return Result{Ending: WasForwarded}, 0
}
