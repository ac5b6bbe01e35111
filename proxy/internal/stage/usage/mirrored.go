package usage

import "seawall.dev/seawall/proxy/internal/exchange"

// A MirrorUse is the part of a row that had one result at the mirror.
type MirrorUse struct {
	// Requests is per second, and Watches counts those that are open.
	Requests float64
	Watches  int
}

// followMirror counts a watch's result as soon as it is known, since the watch may stay open
// for an hour. done takes it off the open ones.
func (r *row) followMirror(req *exchange.Request) (done func()) {
	var counted exchange.Reason
	begin := func() {
		if counted == "" {
			counted = req.Mirror
			r.countMirror(counted, 1, 1)
		}
	}
	req.OnMirrored(begin)
	req.OnSend(begin)
	return func() {
		begin() // for one that was refused on the way
		r.countMirror(counted, 0, -1)
	}
}

func (r *row) countMirror(result exchange.Reason, requests, watches int) {
	if result == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tallyAt(r.table.now()).byResult.add(result, requests)
	r.watchesByResult.add(result, watches)
}

// resultCounts has no zeros, so it stays nil while the mirror is off.
type resultCounts map[exchange.Reason]int

func (c *resultCounts) add(result exchange.Reason, change int) {
	switch sum := (*c)[result] + change; {
	case sum == 0:
		delete(*c, result)
	case *c == nil:
		*c = resultCounts{result: sum}
	default:
		(*c)[result] = sum
	}
}

func (r *Row) addMirrorUse(result exchange.Reason, more MirrorUse) {
	if r.Mirror == nil {
		r.Mirror = map[exchange.Reason]MirrorUse{}
	}
	known := r.Mirror[result]
	r.Mirror[result] = MirrorUse{known.Requests + more.Requests, known.Watches + more.Watches}
}
