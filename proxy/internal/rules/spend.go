package rules

import (
	"errors"
	"fmt"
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
	// Wait is zero if there was enough.
	Wait time.Duration
	// Left is in the order's unit.
	Left uint32
}

// Spend pays for all the orders or for none. spender is nil for an administrator,
// who may spend any limit that has spenders.
func (e *Enforcer) Spend(spender *policy.Request, orders []Order, observing bool) ([]Receipt, error) {
	set, receipts, refused := e.current(), make([]Receipt, len(orders)), false
	var paid charges
	for i, order := range orders {
		limit, known := set.spendable[order.Rule]
		if !known || spender != nil && len(limit.spenders.AppendMatches(nil, spender)) == 0 {
			paid.refund()
			return nil, fmt.Errorf("rule %.63q: %w", order.Rule, ErrNotSpender)
		}
		key, unit := budgetOf(limit.rule, order.Client), 1
		if key.ByCost {
			unit = int(time.Millisecond / time.Microsecond)
		}
		if key.Size > 0 && order.Amount > uint64(key.Size/unit) {
			paid.refund()
			return nil, fmt.Errorf("rule %q allows %s, so %d can never be had at once; ask for less", order.Rule, allowance(limit.rule.Limit), order.Amount)
		}
		charge, wait := e.budgets.spend(limit.rule, key, int(order.Amount)*unit)
		if wait == 0 {
			paid = append(paid, charge)
		} else if e.count(limit.rule, "limit", observing) {
			receipts[i].Wait, refused = wait, true
		}
		if charge.bucket != nil {
			receipts[i].Left = uint32(max(charge.bucket.level(), 0) / float64(unit))
		}
	}
	if refused {
		paid.refund()
	}
	return receipts, nil
}
