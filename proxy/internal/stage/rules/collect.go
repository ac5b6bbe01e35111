package rules

import (
	"context"
	"net/http"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

const (
	// verdictTimeout is a little over the apiserver's own limit on a request.
	verdictTimeout = 70 * time.Second

	// A request that seems unauthorized goes free, so few may be in flight, in case it succeeds after all.
	maxUnpaid       = 64
	maxUnpaidQueued = 1024
	maxUnpaidWait   = 4 * time.Second
)

// Collector returns the step that takes what Check left owing to shared budgets. It asks before it
// charges: seawall acts before the apiserver authorizes, so a caller with no rights could otherwise
// spend, or hold, what others need. The refusal of authorize is for when the apiserver does not say.
func (e *Enforcer) Collector(authorize func(*exchange.Request) (bool, *status.Refusal)) func(next exchange.Handler) exchange.Handler {
	return func(next exchange.Handler) exchange.Handler {
		return func(w http.ResponseWriter, req *exchange.Request) {
			if len(req.Owed) == 0 {
				next(w, req)
				return
			}
			var owed []amountDue
			for _, debit := range req.Owed {
				owed = append(owed, amountDue{debit.Rule, budgetOf(debit.Rule, req.Client), debit.Amount})
			}
			authorized, refusal := authorize(req)
			if authorized {
				refusal = e.pay(req, owed)
			}
			switch {
			case refusal != nil:
				refusal.Write(w, req)
			case authorized:
				next(w, req)
			default:
				e.serveUnpaid(w, req, next, owed)
			}
		}
	}
}

func (e *Enforcer) pay(req *exchange.Request, owed []amountDue) *status.Refusal {
	var paid charges
	for _, due := range owed {
		wait := paid.add(e.budgets.spend(due))
		if wait > 0 && e.acts(req, due.rule, "limit") {
			paid.refund()
			return usedUp(due.rule, wait)
		}
	}
	paid.settle(req, true)
	e.budgets.file.awaitSave(owed)
	return nil
}

func newUnpaidTurns() *fairqueue.Pool {
	return fairqueue.New(fairqueue.Config{
		Shares: []int{1}, MaxQueued: maxUnpaidQueued, MaxWait: maxUnpaidWait, Limits: fairqueue.Limits{Seats: maxUnpaid, PerWorkload: 1},
	})
}

var noUnpaidTurn = status.TooManyRequests("rule-unauthorized",
	"seawall: the apiserver does not seem to authorize this request, and a rule limits it, so such requests go one at a time. Check the caller's RBAC.")

// serveUnpaid forwards what the apiserver is expected to forbid, so that it answers and
// audits it itself. Should it allow it after all, as just after a grant, the budgets are
// charged then. A workload has one such request at a time, so it can overdraw by no more.
func (e *Enforcer) serveUnpaid(w http.ResponseWriter, req *exchange.Request, next exchange.Handler, owed []amountDue) {
	turn, err := e.unpaid.Acquire(req.Context(), fairqueue.Claim{Workload: req.Client.Workload, Client: req.Client.Name})
	if err != nil {
		noUnpaidTurn.Write(w, req)
		return
	}
	var once sync.Once
	conclude := func(code int) {
		once.Do(func() {
			defer turn.Release()
			if served(code) {
				for _, due := range owed {
					e.budgets.overdraw(due)
				}
				e.budgets.file.awaitSave(owed)
			}
		})
	}
	defer func() { conclude(req.Status) }()
	for _, due := range owed {
		if wait := e.budgets.shortfall(due); wait > 0 && e.acts(req, due.rule, "limit") {
			usedUp(due.rule, wait).Write(w, req)
			return
		}
	}
	awaitVerdict(req)
	req.OnResponse(func(response *http.Response) { conclude(response.StatusCode) })
	next(w, req)
}

// awaitVerdict keeps a caller from hiding the apiserver's status, by leaving
// early or by a tiny timeout.
func awaitVerdict(req *exchange.Request) {
	client := req.Context()
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	req.Request = req.Request.WithContext(ctx)
	if req.Kind != exchange.Stream {
		req.DropTimeout()
	}
	unlink := context.AfterFunc(client, cancel)
	req.OnSend(func() {
		unlink()
		unlink = time.AfterFunc(verdictTimeout, cancel).Stop
	})
	req.OnResponse(func(*http.Response) {
		unlink()
		unlink = context.AfterFunc(client, cancel)
	})
	req.OnEnd(func() {
		unlink()
		cancel()
	})
}
