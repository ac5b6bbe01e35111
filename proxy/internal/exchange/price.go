package exchange

import "time"

// What work costs an apiserver, to the order of magnitude.
const (
	// LightCost is about what a GET costs, and HeavyCost where heavy begins.
	LightCost = 500 * time.Microsecond
	HeavyCost = 10 * LightCost
	// CostPerByte is what encoding and returning a byte costs.
	CostPerByte = 10 * time.Nanosecond
)

// EventCost returns what sending one event to one watcher costs. Its bytes are cheap,
// because the apiserver encodes it once for all of them.
func EventCost(bytes int64) time.Duration {
	const perEvent, perByte = 40 * time.Microsecond, 3 * time.Nanosecond
	return perEvent + time.Duration(bytes)*perByte
}

// A Price is what a request is estimated to cost. The stage price writes it.
type Price struct {
	// Answer is the work of answering. A load has its own.
	Answer time.Duration
	// Feared is set for one of several requests at once for something of unknown size. It returns
	// what that could cost, until the size is known, and may be called on any goroutine.
	Feared func() time.Duration
	// Events is what follows: the events that a write makes for its watchers, or those
	// that a resumed watch is sent in a minute. A replay has none, since rules take it for a LIST.
	Events time.Duration
}

// Events is what an open watch was sent.
type Events struct {
	// Cost is since the last time, and PerMinute since the watch began.
	Cost, PerMinute time.Duration
}

// Work returns what answering costs, by the estimate of the moment.
func (r *Request) Work() time.Duration {
	if r.Load != nil {
		return r.Load.Cost()
	}
	return max(r.Price.Answer, LightCost)
}

// LikelyWork is less cautious than Work, which takes every unseen namespace for a large one.
func (r *Request) LikelyWork() (_ time.Duration, unmeasured bool) {
	if r.Load != nil {
		return r.Load.Likely()
	}
	return r.Work(), false
}

// Cost returns the price that rules go by. The control plane's leaves out events, so that
// no rule comes to match it because of what others watch or write.
func (r *Request) Cost() time.Duration {
	if r.CallerLevel <= ControlPlane {
		return r.Work()
	}
	return r.Work() + r.Price.Events
}
