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
// was never sent, a shared budget unless the apiserver took it on, and bytes that it refused to store.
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
			for _, paid := range c {
				// Only the answer to a patch has the object's size.
				if key := paid.bucket.key; key.ByBytes {
					paid.bucket.giveBack(paid.amount-float64(key.price(req, 0)), paid.weight)
				}
			}
		case !sent:
			c.refund()
		default:
			declined := !authorized || code == http.StatusBadRequest || code == http.StatusUnauthorized || code == http.StatusForbidden
			slices.DeleteFunc(c, func(paid charge) bool {
				refunded := declined && paid.bucket.key.shared() || paid.bucket.key.ByBytes && code != 0 && code != http.StatusGatewayTimeout
				return !refunded
			}).refund()
		}
	})
}

func served(code int) bool { return code/100 == 2 || code == http.StatusSwitchingProtocols }
