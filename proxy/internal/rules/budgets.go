package rules

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	maxRuleBudgets = 1 << 13
	// longestWait keeps a client from sleeping through a change of the policy.
	longestWait = time.Minute
)

// budgets outlive a policy, so that editing one rule refills no other.
type budgets struct {
	// Apart, so that no number of clients can push a shared budget out.
	perRule, perWorkload, perClient *budgetTable
	creating                        sync.Mutex
}

type budgetTable = cache.Cache[budgetKey, *rate.Limiter]

type budgetKey struct {
	rule   string
	who    exchange.Client
	size   int
	byCost bool
	every  policy.Duration
}

func newBudgets(maxClients int) *budgets {
	return &budgets{
		perRule:     cache.New[budgetKey, *rate.Limiter](maxRuleBudgets),
		perWorkload: cache.New[budgetKey, *rate.Limiter](maxClients / 4),
		perClient:   cache.New[budgetKey, *rate.Limiter](maxClients),
	}
}

type charge struct {
	bucket *rate.Limiter
	amount int
	rule   *policy.Rule
}

// spend takes from the rule's budget, or returns how long until it could.
func (b *budgets) spend(rule *policy.Rule, client exchange.Client, cost time.Duration) (_ charge, wait time.Duration) {
	table, key, amount := b.locate(rule, client, cost)
	if key.size == 0 {
		return charge{}, longestWait
	}
	bucket, now := b.bucket(table, key), time.Now()
	if bucket.AllowN(now, amount) {
		return charge{bucket, amount, rule}, 0
	}
	seconds := (float64(amount) - bucket.TokensAt(now)) / float64(bucket.Limit())
	return charge{}, min(max(time.Duration(seconds*float64(time.Second)), time.Second), longestWait)
}

// affords reports whether spend would succeed, and changes nothing.
func (b *budgets) affords(rule *policy.Rule, client exchange.Client, cost time.Duration) bool {
	table, key, amount := b.locate(rule, client, cost)
	bucket, used := table.Get(key)
	return key.size > 0 && (!used || bucket.Tokens() >= float64(amount))
}

func (b *budgets) locate(rule *policy.Rule, client exchange.Client, cost time.Duration) (table *budgetTable, key budgetKey, amount int) {
	limit := rule.Limit
	key, table, amount = budgetKey{rule: rule.Name, every: limit.Every, byCost: limit.Requests == nil}, b.perClient, 1
	if key.byCost {
		// One request dearer than the whole budget takes all of it, or it would never pass.
		key.size = int(limit.Cost.Value().Microseconds())
		amount = min(int(cost.Microseconds()), key.size)
	} else {
		key.size = *limit.Requests
	}
	switch limit.Per {
	case policy.PerClient:
		key.who = client
	case policy.PerWorkload:
		table, key.who.Workload = b.perWorkload, client.Workload
	case policy.PerRule:
		table = b.perRule
	}
	return table, key, amount
}

func (b *budgets) bucket(table *budgetTable, key budgetKey) *rate.Limiter {
	if bucket, ok := table.Get(key); ok {
		return bucket
	}
	b.creating.Lock()
	defer b.creating.Unlock()
	bucket, ok := table.Get(key)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(float64(key.size)/key.every.Value().Seconds()), key.size)
		table.Set(key, bucket, math.MaxInt64) // expiring would refill it
	}
	return bucket
}

type charges []charge

func (c charges) shared() charges {
	return slices.DeleteFunc(c, func(paid charge) bool { return paid.rule.Limit.Per == policy.PerClient })
}

// refund takes negative amounts, since a reservation cannot be cancelled once
// its time has come.
func (c charges) refund() {
	for _, paid := range c {
		paid.bucket.AllowN(time.Now(), -paid.amount)
	}
}

func allowance(limit *policy.Limit) string {
	what := string(limit.Cost) + " of apiserver time"
	if limit.Requests != nil {
		what = fmt.Sprint(*limit.Requests, " requests")
	}
	if limit.Per == policy.PerRule {
		return fmt.Sprintf("%s every %s in all", what, limit.Every)
	}
	return fmt.Sprintf("each %s %s every %s", limit.Per, what, limit.Every)
}
