package admission

import (
	"context"
	"io"
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// serveLoad holds a seat until the collection has come through, since the
// apiserver encodes it as it goes.
func (c *Controller) serveLoad(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	seat, heavy, refusal := c.seatLoad(req)
	if refusal != nil {
		refusal.Write(w, req)
		return
	}
	if seat == nil {
		next(w, req)
		return
	}
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	req.Request = req.Request.WithContext(ctx)
	s := &seatedLoad{parking: &c.parking, pool: c.lightLoads, own: pool.ClaimOf(req), seat: seat, leave: func() {}, cutOff: cancel}
	if heavy {
		s.pool = c.heavyLoads
		req.Upstream, s.leave = c.config.Capacity.Place()
		if began := time.Now(); !req.Observed() {
			s.rest = func(seat *fairqueue.Seat) {
				c.rests.release(c.heavyLoads, seat, s.own.Level, c.config.Capacity.Rest(time.Since(began)))
			}
		}
	}
	defer s.release()
	req.Load.OnDelivered(func(exchange.Delivery) { s.release() })
	if req.Observed() {
		next(w, req)
		return
	}
	unanswered, answered := context.WithCancel(ctx)
	defer answered()
	if heavy {
		go s.parkIfStuck(unanswered, c.config.Capacity.Calm)
	}
	req.OnResponse(func(response *http.Response) {
		answered()
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusSwitchingProtocols {
			s.release()
			return
		}
		exchange.WrapBody(response, func(body io.ReadCloser) io.ReadCloser {
			return &pacedBody{ReadCloser: body, load: s, gzipped: response.Header.Get("Content-Encoding") != ""}
		})
	})
	next(w, req)
}

// seatLoad looks at the price again once seated, because the loads ahead in the
// queue have been measured meanwhile.
func (c *Controller) seatLoad(req *exchange.Request) (seat *fairqueue.Seat, heavy bool, refusal *status.Refusal) {
	take := func() {
		seats, claim := c.lightLoads, pool.ClaimOf(req)
		heavy = req.Load.Heavy()
		if heavy {
			seats, claim.Rank = c.heavyLoads, int(req.Load.Rank)
			// A workload with loads parked waits alone, where they count against it.
			if fleet := req.Load.Fleet; fleet != "" && fleet != claim.Workload && !c.parking.holds(claim) {
				claim.Workload, claim.Client = fleet, claim.Workload+" "+claim.Client
			}
			if req.Enforced() && !c.parking.holds(claim) {
				seat = c.rests.takeOver(seats, claim)
				if seat != nil {
					return
				}
			}
		}
		seat, refusal = seats.Take(req, claim)
	}
	take()
	if refusal == nil && heavy != req.Load.Heavy() {
		seat.Release()
		take()
	}
	return seat, heavy, refusal
}
