package rules

import (
	"context"
	"net/http"
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// verdictTimeout is a little over the apiserver's own limit on a request.
const verdictTimeout = 70 * time.Second

// followShared refunds a request that was charged to shared budgets,
// unless the apiserver took it on. Seawall acts before the apiserver authorizes,
// so a caller with no rights could otherwise spend what others need.
func followShared(req *exchange.Request, paid charges, dryRun bool) {
	if req.Enforced() && slices.ContainsFunc(paid, func(c charge) bool { return !c.rule.Observe }) {
		awaitVerdict(req)
	}
	sent := false
	req.OnSend(func() { sent = true })
	req.OnEnd(func() {
		served := req.Status/100 == 2 // perhaps from a cache
		if dryRun || !sent && !served ||
			req.Status == http.StatusBadRequest || req.Status == http.StatusUnauthorized || req.Status == http.StatusForbidden {
			paid.refund()
		}
	})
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
