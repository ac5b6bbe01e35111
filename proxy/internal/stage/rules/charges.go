package rules

import (
	"net/http"
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A charge is what was taken from one bucket.
type charge struct {
	bucket         *bucket
	amount, weight float64
}

type charges []charge

// add takes the results of spend, and hands on the wait.
func (c *charges) add(paid charge, wait time.Duration) time.Duration {
	if wait == 0 {
		*c = append(*c, paid)
	}
	return wait
}

func (c charges) refund() {
	for _, paid := range c {
		paid.bucket.giveBack(paid.amount, paid.weight)
	}
}

// settle refunds, when req ends, whatever it should not have paid: everything if it
// was never sent, and a shared budget unless the apiserver took it on.
func (c charges) settle(req *exchange.Request, authorized bool) {
	if len(c) == 0 {
		return
	}
	sent := false
	req.OnSend(func() { sent = true })
	req.OnUnsent(func() { sent = false })
	req.OnEnd(func() {
		switch code := req.Status; {
		case served(code): // perhaps from memory
		case !sent:
			c.refund()
		case !authorized, code == http.StatusBadRequest, code == http.StatusUnauthorized, code == http.StatusForbidden:
			slices.DeleteFunc(c, func(paid charge) bool { return !paid.bucket.key.shared() }).refund()
		}
	})
}

func served(code int) bool { return code/100 == 2 || code == http.StatusSwitchingProtocols }
