// Package blocks enforces the emergency measures: blocks and the lockdown.
//
// Both hold under --observe, and neither touches a health probe. A block without force
// spares nodes and control-plane identities, even those that it comes to match later.
package blocks

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// longestWait keeps a client from sleeping long past an unblock.
const longestWait = 10 * time.Second

// An Enforcer is the stage that refuses for blocks and the lockdown.
type Enforcer struct {
	levelOf func(*exchange.Caller) (exchange.Level, string)
	now     exchange.Clock
	current atomic.Pointer[measures]
	prompts *prompts
}

type measures struct {
	blocks  []store.Block
	now     exchange.Clock
	targets *policy.Matcher
	lockdown
}

// New returns an enforcer, which needs Set before it is used.
func New(levelOf func(*exchange.Caller) (exchange.Level, string), now exchange.Clock, registry prometheus.Registerer) *Enforcer {
	e := &Enforcer{levelOf: levelOf, now: now, prompts: newPrompts(now)}
	metrics := promauto.With(registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_policy_blocks", Help: "Blocks in force."}, func() (n float64) {
		for _, block := range e.current.Load().blocks {
			if now().Before(block.Expires) {
				n++
			}
		}
		return n
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "seawall_policy_lockdown_ratio", Help: "The part of inessential clients that a lockdown refuses: 1 while it lasts, falling to 0 after it.",
	}, func() float64 { return e.current.Load().shutOut(now()) })
	return e
}

// Set puts a state's measures in force.
func (e *Enforcer) Set(state *store.State) error {
	targets := make([]policy.Match, len(state.Blocks))
	for i, block := range state.Blocks {
		targets[i] = block.Target.Match()
	}
	m := &measures{blocks: state.Blocks, now: e.now}
	var targetErr, lockdownErr error
	m.targets, targetErr = policy.NewListMatcher(targets)
	m.lockdown, lockdownErr = newLockdown(state)
	if err := errors.Join(targetErr, lockdownErr); err != nil {
		return err
	}
	e.current.Store(m)
	return nil
}

// Check returns the refusal of a block or the lockdown, or nil.
func (e *Enforcer) Check(req *exchange.Request) *status.Refusal {
	m := e.current.Load()
	if req.Kind == exchange.Probe {
		return nil
	}
	var refusal *status.Refusal
	if len(m.blocks) > 0 {
		refusal = e.Of(req.Sender())
	}
	if refusal == nil {
		refusal = m.refusal(req, e.now())
	}
	if refusal != nil {
		refusal.Prompt = e.prompts.grant(req)
	} else if req.Unidentified && m.inForce() {
		return status.TooManyRequests(exchange.PossiblyBlocked,
			"seawall: a block or a lockdown is in force, and this token could not be looked up yet. Try again shortly.")
	}
	return refusal
}

func (m *measures) inForce() bool {
	now := m.now()
	return m.shutOut(now) > 0 || slices.ContainsFunc(m.blocks, func(b store.Block) bool { return now.Before(b.Expires) })
}

// Of returns the refusal for a sender who is blocked, or nil.
func (e *Enforcer) Of(sender exchange.Sender) *status.Refusal {
	block := e.current.Load().blockOf(sender, true)
	if block == nil {
		return nil
	}
	return e.waitFor(block, status.TooManyRequests(exchange.Blocked, fmt.Sprintf("seawall: %s is blocked until %s. The reason given: %s",
		block.Target, block.Expires.Format(time.RFC3339), block.Change.Reason)))
}

// Hits reports whether a sender is blocked, or might be if its name were known.
func (e *Enforcer) Hits(sender exchange.Sender) bool {
	m := e.current.Load()
	return m.blockOf(sender, true) != nil || sender.Unidentified && m.inForce()
}

// Any reports whether there may be a block in force.
func (e *Enforcer) Any() bool { return len(e.current.Load().blocks) > 0 }

// About refuses a review about a blocked subject. A denial would be seawall's own
// invention, and the asker would cache it.
func (e *Enforcer) About(subject *exchange.Caller) *status.Refusal {
	certified := *subject
	certified.By = exchange.Certificate // a review does not say, and break-glass must pass
	level, _ := e.levelOf(&certified)
	block := e.current.Load().blockOf(exchange.Sender{Caller: subject, Level: level}, false)
	if block == nil {
		return nil
	}
	// The asker is not the target, so it is told no more than this.
	return e.waitFor(block, status.TooManyRequests(exchange.BlockedSubject, "seawall: the subject of this review is blocked, so reviews about it are not answered."))
}

func (e *Enforcer) waitFor(block *store.Block, refusal *status.Refusal) *status.Refusal {
	refusal.RetryAfter = min(max(block.Expires.Sub(e.now()), time.Second), longestWait)
	return refusal
}

// blockOf takes whether the sender is connected, and not only talked about.
func (m *measures) blockOf(sender exchange.Sender, connected bool) *store.Block {
	if sender.Exempt() {
		return nil
	}
	seen := policyinput.OfSender(sender)
	var room [8]int
	for _, i := range m.targets.AppendMatches(room[:0], &seen) {
		block := &m.blocks[i]
		if m.now().Before(block.Expires) && (block.Force || !Protected(sender)) && (connected || block.Target.Kind != store.UserAgent) {
			return block
		}
	}
	return nil
}

// Protected reports whether it takes force to block a sender.
func Protected(sender exchange.Sender) bool {
	return sender.Level == exchange.Heartbeats || sender.Level == exchange.ControlPlane || sender.Caller.IsNode()
}

// Recheck refuses what was queued before a measure began.
func (e *Enforcer) Recheck(req *exchange.Request) *status.Refusal { return e.Check(req) }
