package storm

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// warnInterval keeps warnings from flooding a client's log.
const warnInterval = 10 * time.Minute

// Wrap puts the step before next that tells a storm's clients what to change.
func (g *Guard) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if !req.Storming {
			next(w, req)
			return
		}
		_, warned := g.warned.Get(req.Client)
		if !warned {
			status.Warn(w.Header(), "seawall: many clients keep repeating this request, which is a storm. "+req.Shape().Remedy(true))
		}
		// client-go drops the warnings of an answer that it retries.
		if next(w, req); !warned && req.Status/100 == 2 {
			g.warned.Set(req.Client, struct{}{}, warnInterval)
		}
	}
}
