package rules

import (
	"cmp"
	"slices"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/replica"
)

const (
	// Past these bounds on each kind of budget, some hold only
	// for each replica.
	maxTracked  = 2048
	maxReported = 128
	// evenPart of an allowance is split evenly, for a replica whose demand is new.
	evenPart = 0.2
)

// A Peer is another replica's last report.
type Peer struct {
	Spendings []replica.Spending
	// First says that it goes before this one when there is too little to split.
	First bool
}

// A headcount is how many other replicas share the budgets.
type headcount struct{ heard, unheard int }

func (h *headcount) weight() float64 { return float64(1+h.heard+h.unheard) / float64(1+h.heard) }

// track has a bucket's use reported.
func (b *budgets) track(used *bucket, replicas int) {
	used.mu.Lock()
	tracked := used.turn != nil
	used.mu.Unlock()
	if tracked {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	used.mu.Lock()
	defer used.mu.Unlock()
	if set := b.tracked[b.tableOf(used.key)]; used.turn == nil && len(set) < maxTracked {
		used.add(0)
		used.turn, set[used] = &turn{allowance: used.tokens / float64(replicas), entitled: true, opening: true}, struct{}{}
	}
}

// Report ends a turn: it returns what was spent, and splits what is left by demand.
// Each replica that is unheard is assumed to spend as much as the others.
func (e *Enforcer) Report(peers []Peer, unheard int) (report []replica.Spending) {
	b := e.budgets
	b.peers.Store(&headcount{len(peers), unheard})
	demands, contested := map[budgetKey]float64{}, map[budgetKey]bool{}
	for _, peer := range peers {
		for _, s := range peer.Spendings {
			key := budgetKey(s.Budget)
			demands[key] += s.Demand
			contested[key] = contested[key] || peer.First && s.Demand > 0
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, set := range b.tracked {
		var part []replica.Spending
		for used := range set {
			spending, over := used.endTurn(demands[used.key], 1+len(peers), !contested[used.key])
			part = append(part, spending)
			if over {
				delete(set, used)
			}
		}
		slices.SortFunc(part, func(a, b replica.Spending) int {
			return cmp.Compare(b.Spent/float64(b.Budget.Size), a.Spent/float64(a.Budget.Size))
		})
		report = append(report, part[:min(len(part), maxReported)]...)
	}
	return report
}

func (b *bucket) endTurn(peersDemand float64, replicas int, first bool) (s replica.Spending, over bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(0)
	t := b.turn
	s = replica.Spending{Budget: replica.Budget(b.key), Spent: t.spent, Demand: (t.demand + t.asked) / 2, Left: b.tokens}
	if s.Demand < 0.05 {
		s.Demand = 0
	}
	// A shared one is reported until it is full, for replicas that restart.
	if s.Demand == 0 && (!b.key.shared() || peersDemand == 0 && b.tokens == float64(b.key.Size)) {
		b.turn = nil
		return s, true
	}
	share, refill := 1/float64(replicas), b.rate*replica.ReportInterval.Seconds()
	if t.opening {
		*t = turn{demand: s.Demand, allowance: t.allowance + share*refill}
		return s, false
	}
	if total := s.Demand + peersDemand; total > 0 {
		share = evenPart*share + (1-evenPart)*s.Demand/total
	}
	*t = turn{demand: s.Demand, allowance: share * (b.tokens + refill), entitled: first && (s.Demand > 0 || peersDemand == 0)}
	return s, false
}

// Hear takes one report of a peer. After a gap in them, it believes what is left.
func (e *Enforcer) Hear(spendings []replica.Spending, afterGap bool) {
	b := e.budgets
	for _, s := range spendings {
		key := budgetKey(s.Budget)
		table := b.tableOf(key)
		used, known := table.Get(key)
		if key.Size <= 0 || key.Every <= 0 || !known && !key.shared() {
			continue
		}
		if !known {
			used = b.bucket(key)
		}
		used.mu.Lock()
		used.add(-s.Spent * b.peers.Load().weight())
		if afterGap || !known {
			used.tokens = min(used.tokens, s.Left)
		}
		used.mu.Unlock()
		b.file.note(used)
		if key.shared() && s.Demand > 0 {
			b.track(used, 1+b.peers.Load().heard)
		}
	}
}

func (k *budgetKey) shared() bool { return k.Per != policy.PerClient }
