package rules

import (
	"errors"
	"fmt"
	"math"
	"time"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
)

// ErrNotSpender does not tell a missing rule from one that is not the caller's.
var ErrNotSpender = errors.New("there is no such limit, or its spenders do not include this caller")

// An Order asks to spend from a rule's limit with no request.
type Order struct {
	Rule   string
	Client exchange.Client
	// Amount is in requests or, for a limit on cost, in milliseconds.
	Amount uint64
}

// A Receipt answers an Order.
type Receipt struct {
	// Wait is zero if there was enough, and at most longestWait.
	Wait time.Duration
	// Left is in the order's unit.
	Left uint32
}

// Spend pays for all the orders or for none. spender is nil for an administrator,
// who may spend any limit that has spenders.
func (e *Enforcer) Spend(spender *policy.Request, orders []Order, gate exchange.Gate) ([]Receipt, error) {
	owed, err := e.current().amountsDue(spender, orders, gate)
	if err != nil {
		return nil, err
	}
	receipts, buckets, refused := make([]Receipt, len(owed)), make([]*bucket, len(owed)), false
	var paid charges
	for i, due := range owed {
		charge, wait := e.budgets.spend(due)
		buckets[i] = charge.bucket
		paid.add(charge, wait)
		if wait > 0 && e.count(due.rule, "limit", gate) {
			receipts[i].Wait, refused = min(wait, longestWait), true
		}
	}
	if refused {
		paid.refund()
	} else if len(paid) == len(owed) && !gate.Observing {
		e.budgets.file.awaitSave(owed)
	}
	for i, bucket := range buckets {
		if bucket != nil {
			receipts[i].Left = uint32(min(max(bucket.level(), 0)/float64(bucket.key.orderUnit()), math.MaxUint32))
		}
	}
	return receipts, nil
}

// amountsDue checks every order before any is paid, so that a bad call touches no budget.
func (s *Set) amountsDue(spender *policy.Request, orders []Order, gate exchange.Gate) ([]amountDue, error) {
	owed, totals := make([]amountDue, len(orders)), map[budgetKey]int{}
	for i, order := range orders {
		limit, known := s.spendable[order.Rule]
		if !known || spender != nil && len(limit.spenders.AppendMatches(nil, spender)) == 0 {
			return nil, fmt.Errorf("rule %.63q: %w", order.Rule, ErrNotSpender)
		}
		key := budgetOf(limit.rule, order.Client)
		// One unit more than the budget is as hopeless as any more, and cannot overflow.
		amount := int(min(order.Amount, uint64(key.Size/key.orderUnit())+1)) * key.orderUnit()
		totals[key] += amount
		if key.Size > 0 && totals[key] > key.Size && !gate.Observing && !limit.rule.Observe {
			return nil, fmt.Errorf("rule %q allows %s, so this much can never be had at once; ask for less", order.Rule, allowance(limit.rule.Limit))
		}
		owed[i] = amountDue{limit.rule, key, amount}
	}
	return owed, nil
}

// orderUnit is how much of Size an Amount of one takes.
func (k *budgetKey) orderUnit() int {
	if k.ByCost {
		return int(time.Millisecond / time.Microsecond)
	}
	return 1
}
