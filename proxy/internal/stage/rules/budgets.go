package rules

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/replica"
)

const (
	maxRuleBudgets = 1 << 13
	// longestWait keeps a client from sleeping through a change of the policy.
	longestWait = time.Minute
)

// NamedPrefix starts the name of a client that a spender made up. There may be any
// number of those, so they are kept apart from real ones.
const NamedPrefix = "#"

// budgets outlive a policy, so that editing one rule refills no other.
type budgets struct {
	// Apart, so that no number of clients can push a shared budget out.
	perRule, perWorkload, perClient, perNamed *budgetTable
	peers                                     atomic.Pointer[headcount]
	file                                      balanceFile
	now                                       exchange.Clock

	mu      sync.Mutex
	tracked map[*budgetTable]map[*bucket]struct{}
}

type budgetTable = cache.Cache[budgetKey, *bucket]

// A budgetKey is a replica.Budget that can price a request.
type budgetKey replica.Budget

func newBudgets(maxClients int, now exchange.Clock) *budgets {
	b := &budgets{
		now:         now,
		perRule:     cache.New[budgetKey, *bucket](maxRuleBudgets),
		perWorkload: cache.New[budgetKey, *bucket](maxClients / 4),
		perClient:   cache.New[budgetKey, *bucket](maxClients),
		perNamed:    cache.New[budgetKey, *bucket](maxClients / 4),
	}
	b.tracked = map[*budgetTable]map[*bucket]struct{}{b.perRule: {}, b.perWorkload: {}, b.perClient: {}, b.perNamed: {}}
	b.peers.Store(new(headcount))
	return b
}

func (b *budgets) tableOf(key budgetKey) *budgetTable {
	switch {
	case key.Per == policy.PerRule:
		return b.perRule
	case key.Per == policy.PerWorkload:
		return b.perWorkload
	case strings.HasPrefix(key.Who.Name, NamedPrefix):
		return b.perNamed
	default:
		return b.perClient
	}
}

func budgetOf(rule *policy.Rule, client exchange.Client) budgetKey {
	limit := rule.Limit
	key := budgetKey{Rule: rule.Name, Per: limit.Per, Every: limit.Every.Value(), ByCost: limit.Cost != "", ByBytes: limit.Bytes != ""}
	switch {
	case key.ByCost:
		key.Size = int(limit.Cost.Value().Microseconds())
	case key.ByBytes:
		key.Size = int(limit.Bytes.Value())
	default:
		key.Size = *limit.Requests
	}
	switch limit.Per {
	case policy.PerClient:
		key.Who = client
	case policy.PerWorkload:
		key.Who.Workload = client.Workload
	}
	return key
}

// price lets one request dearer than the whole budget take all of it, or it would
// never pass.
func (k *budgetKey) price(req *exchange.Request, cost time.Duration) int {
	switch {
	case k.ByCost:
		return min(int(cost.Microseconds()), k.Size)
	case k.ByBytes:
		return min(int(req.ToStore()), k.Size)
	}
	return 1
}

// An amountDue is what a request or an order owes to one budget.
type amountDue struct {
	rule   *policy.Rule
	key    budgetKey
	amount int
}

// spend takes from a budget, or returns how long until it could.
func (b *budgets) spend(due amountDue) (_ charge, wait time.Duration) {
	if due.key.Size == 0 {
		return charge{}, longestWait
	}
	paid := b.chargeFor(due)
	defer b.file.note(paid.bucket)
	return paid, paid.bucket.take(paid.amount, paid.weight)
}

// overdraw takes from a budget however little it has.
func (b *budgets) overdraw(due amountDue) {
	paid := b.chargeFor(due)
	paid.bucket.giveBack(-paid.amount, paid.weight)
	b.file.note(paid.bucket)
}

func (b *budgets) chargeFor(due amountDue) charge {
	peers, used := b.peers.Load(), b.bucket(due.key)
	if peers.heard > 0 {
		b.track(used, 1+peers.heard)
	}
	return charge{used, float64(due.amount), peers.weight()}
}

// shortfall returns how long until the budget has enough, and changes nothing.
func (b *budgets) shortfall(due amountDue) time.Duration {
	bucket, used := b.tableOf(due.key).Get(due.key)
	switch {
	case due.key.Size == 0:
		return longestWait
	case !used:
		return 0
	default:
		return bucket.waitFor(float64(due.amount) - bucket.level())
	}
}

func (b *budgets) bucket(key budgetKey) *bucket {
	table := b.tableOf(key)
	if bucket, ok := table.Get(key); ok {
		return bucket
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	bucket, ok := table.Get(key)
	if !ok {
		bucket = newBucket(key, b.now)
		table.Set(key, bucket, math.MaxInt64) // expiring would refill it
	}
	return bucket
}

func allowance(limit *policy.Limit) string {
	what := string(limit.Cost) + " of apiserver time"
	if limit.Requests != nil {
		what = fmt.Sprint(*limit.Requests, " requests")
	} else if limit.Bytes != "" {
		what = string(limit.Bytes) + " of writes"
	}
	if limit.Per == policy.PerRule {
		return fmt.Sprintf("%s every %s in all", what, limit.Every)
	}
	return fmt.Sprintf("each %s %s every %s", limit.Per, what, limit.Every)
}
