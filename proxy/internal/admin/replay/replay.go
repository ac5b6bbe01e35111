// Package replay takes the requests of an audit log through the steps that decide, on the log's
// clock, and records them as a seawall under --observe would have.
package replay

import (
	"context"
	"fmt"
	"time"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/admin/auditlog"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/price"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

// negligible is the part of a log that may be unknown, with a verdict still drawn from the rest.
const negligible = 0.01

// Config has the parts of a seawall whose clock is that of Cluster.
type Config struct {
	Cluster *Cluster
	// Cores are those of the apiservers together.
	Cores int
	// AllowedDelay is by how much light requests may be slowed before the apiservers count as strained.
	AllowedDelay time.Duration
	Chain        chain.Chain
	Pricer       *price.Pricer
	Usage        *usage.Table
	Storms       *storm.Guard
}

// Run reads the files once, and returns their history for each of the seawalls.
func Run(ctx context.Context, files []auditlog.File, seawalls []Config) (histories []*policyv1.History, _ error) {
	var players []*player
	for _, config := range seawalls {
		players = append(players, newPlayer(config))
	}
	contents, err := auditlog.Read(ctx, files, func(logged *auditlog.Request) {
		for _, p := range players {
			p.add(logged)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, p := range players {
		p.finish()
		h := p.summary.Result()
		h.Replayed, h.Gaps = true, append(h.Gaps, contents.Gaps...)
		p.tell(h, contents)
		histories = append(histories, h)
	}
	return histories, nil
}

// counts are of what a history has no place for.
type counts struct{ loads, unexplained, queued, nameless int }

func (c *counts) count(r *run) {
	if r.logged.Waited >= exchange.NoticeableWait {
		c.queued++
	}
	if r.req.Load == nil {
		return
	}
	if c.loads++; r.unexplained() {
		c.unexplained++
	}
}

func (c *counts) tell(h *policyv1.History, contents *auditlog.Contents) {
	if c.queued > 0 {
		h.Gaps = append(h.Gaps, fmt.Sprintf("Requests that the apiserver kept waiting in its queue, or to be authenticated and authorized: %d. That time is no cost of theirs.", c.queued))
	}
	if c.nameless > 0 {
		h.Gaps = append(h.Gaps, fmt.Sprintf("Requests left out, for having no user: %d.", c.nameless))
	}
	if all := contents.Events + contents.Damaged; float64(contents.Damaged) > negligible*float64(all) {
		h.BlindSpots = append(h.BlindSpots, fmt.Sprintf("%d of %d events cannot be read", contents.Damaged, all))
	}
	if float64(c.unexplained) > negligible*float64(c.loads) {
		h.BlindSpots = append(h.BlindSpots, fmt.Sprintf("the apiserver refused or failed %d of %d LISTs, and the log does not show what they cost", c.unexplained, c.loads))
	}
}
