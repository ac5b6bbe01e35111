package admission

import (
	"slices"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// Forecast says how an observed request would have fared. The real window cannot tell: while nothing
// is held back, a storm overfills it and slows the apiserver, so every bystander would seem to wait.
func (g Groups) Forecast(req *exchange.Request) {
	if !req.Observed() || neverWaits(req) || req.Explanation != nil || req.Kind == exchange.Review ||
		req.SparedRefusal() != "" || slices.Contains(req.Spared, exchange.AnswerMirror) {
		return
	}
	c := g.Of(req)
	claim, longest, reason := c.claimOf(req), c.queue.MaxWait, reasonFor(req)
	if req.InStorm() {
		claim.Level, reason = int(exchange.Lowest), exchange.Storm
	} else if req.Load != nil && req.Load.Rank != exchange.Repeat {
		longest = max(longest, c.queue.FirstLoadWait)
	}
	wait := c.window.Simulate(claim, longest)
	if wait > longest && reason != exchange.Storm {
		reason = "queue-timeout"
	}
	if wait >= exchange.NoticeableWait {
		req.Forecast = exchange.Forecast{Reason: reason, Wait: min(wait, longest), Refused: wait > longest}
	}
}
