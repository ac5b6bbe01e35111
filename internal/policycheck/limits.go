package policycheck

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"seawall.dev/seawall/policy"
)

const (
	minNodes, unknownNodes = 100, 1000
	// unreachableRate is more requests a second than an apiserver serves.
	unreachableRate = 5000
	// usualWrite is in bytes, and about a lease.
	usualWrite = 500
)

// plannedNodes leaves room for the cluster to grow.
func plannedNodes(known int) int {
	if known == 0 {
		return unknownNodes
	}
	return max(2*known, minNodes)
}

// size is a budget in requests, in bytes or in seconds of cost.
func size(limit *policy.Limit) float64 {
	if limit.Bytes != "" {
		return float64(limit.Bytes.Value())
	}
	if limit.Requests != nil {
		return float64(*limit.Requests)
	}
	return limit.Cost.Value().Seconds()
}

func refill(limit *policy.Limit) float64 { return size(limit) / limit.Every.Value().Seconds() }

func chargeFor(limit *policy.Limit, cost time.Duration) float64 {
	if limit.Requests != nil {
		return 1
	} else if limit.Bytes != "" {
		return min(usualWrite, size(limit))
	}
	return min(cost.Seconds(), size(limit))
}

// asTight reports whether a allows no more than b.
func asTight(a, b *policy.Limit) bool {
	sharing := []policy.Per{policy.PerClient, policy.PerWorkload, policy.PerRule}
	return size(a) == 0 ||
		(a.Requests == nil) == (b.Requests == nil) && (a.Bytes == "") == (b.Bytes == "") && refill(a) <= refill(b) && slices.Index(sharing, a.Per) >= slices.Index(sharing, b.Per)
}

// starved returns the needs that a rule's limit leaves too little for. A limit on
// deletes only delays them, so it starves nobody.
func (h *harmCheck) starved(r *rule, targets []need, examples []policy.Request) (_ []need, why string) {
	limit := r.Limit
	if size(limit) == 0 {
		return targets, "its limit allows no request"
	}
	targets = slices.DeleteFunc(slices.Clone(targets), func(n need) bool { return deletes(&n.Request) })
	if limit.Per == policy.PerRule && refill(limit)/chargeFor(limit, lightCost) < unreachableRate &&
		(limit.Spenders != nil || slices.ContainsFunc(examples, func(e policy.Request) bool { return h.matchesUnprotected(r, e) })) {
		return targets, "any other caller that it matches can use up their budget; make it per workload or client"
	}
	budgetOf := func(n need) string {
		if limit.Per == policy.PerRule {
			return ""
		}
		return workloadOf(&n.Request)
	}
	demand, counted := map[string]float64{}, ""
	for _, n := range targets {
		if n.every == 0 {
			continue
		}
		clients := 1
		if limit.Per != policy.PerClient && onNodes(&n.Request) && (n.User == anyNode || !strings.HasPrefix(n.User, nodePrefix)) && workloadOf(&n.Request) != bootstrappers {
			clients, counted = h.nodes, fmt.Sprintf(" of %d nodes", h.nodes)
		}
		demand[budgetOf(n)] += float64(clients) * chargeFor(limit, n.Cost) / n.every.Seconds()
	}
	targets = slices.DeleteFunc(targets, func(n need) bool { return demand[budgetOf(n)] <= refill(limit) })
	most := 0.0
	for _, n := range targets {
		most = max(most, demand[budgetOf(n)]*limit.Every.Value().Seconds())
	}
	unit := " requests"
	if limit.Cost != "" {
		unit = "s"
	} else if limit.Bytes != "" {
		unit = " bytes"
	}
	return targets, fmt.Sprintf("in a quiet cluster%s, a budget needs about %.0f%s every %s", counted, math.Ceil(most), unit, limit.Every)
}

// starvedBy returns the victims of a current rule. The same numbers may have done no
// harm while fewer callers shared them.
func (h *harmCheck) starvedBy(old *rule) sets.Set[string] {
	if h.starving[old] == nil {
		h.starving[old] = sets.New[string]()
		examples, _ := examplesOf(old.Match)
		starved, _ := h.starved(old, h.targetsOf(h.current, old, examples), examples)
		for _, n := range starved {
			h.starving[old].Insert(workloadOf(&n.Request))
		}
	}
	return h.starving[old]
}
