package admission

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/keeper"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// serveLoad holds a seat until the collection has come through, since the
// apiserver encodes it as it goes.
func (c *Controller) serveLoad(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	back := c.scouts.send(req)
	scouting := back != nil
	ctx, cancel := context.WithCancel(req.Context())
	defer req.Finally(cancel)
	req.Request = req.Request.WithContext(ctx)
	s := &seatedLoad{
		controller: c, own: pool.ClaimOf(req), resource: req.Load.Shape.Resource + "." + req.Load.Shape.Group, leave: func() {}, cutOff: cancel,
	}
	if scouting {
		defer back()
		s.leave = back
		req.Load.OnDelivered(func(exchange.Delivery) { back() })
	}
	if refusal := c.seatLoad(req, s, scouting); refusal != nil {
		refusal.Write(w, req)
		return
	}
	defer s.release()
	req.Load.OnDelivered(func(exchange.Delivery) { s.release() })
	learn := req.Load.Grew
	req.Load.Grew = func(bytes int64) {
		learn(bytes)
		s.grow(c.needOf(req, scouting))
	}
	if !req.Observed() {
		s.parkWhenIdle(req)
	}
	next(w, req)
}

// seatLoad looks at the price again once seated, because the loads ahead in the
// queue have been measured meanwhile.
func (c *Controller) seatLoad(req *exchange.Request, s *seatedLoad, scouting bool) (refusal *status.Refusal) {
	var claim fairqueue.Claim
	overtaking := false
	take := func(n need) {
		s.need, claim = n, c.claimFor(req, s, n)
		if s.seat = nil; n.heavy && req.Enforced() && !c.parking.holds(s.own) && !c.parking.holds(s.stuckClaim()) {
			if overtaking = c.config.Keepers.Kept() && c.asking.overtake(claim.Level); overtaking {
				s.seat, _ = c.heavyLoads.Force(claim)
			} else {
				s.seat = c.rests.takeOver(c.heavyLoads, claim)
			}
		}
		if s.seat == nil {
			s.seat, refusal = s.pool().Take(req, claim)
		}
	}
	take(c.needOf(req, scouting))
	switch n := c.needOf(req, scouting); {
	case refusal != nil:
	case n.heavy != s.need.heavy:
		s.seat.Release()
		take(n)
	case n != s.need:
		s.need, claim.Weight = n, n.weight
		s.seat.Reweigh(n.weight)
	}
	if overtaking {
		defer c.asking.add(claim.Level, -1)
	}
	if refusal != nil || !s.need.heavy {
		return refusal
	}
	return c.place(req, s, claim)
}

// claimFor says whose turn a load takes. Parked loads count against the name that they
// are parked under, so their like must wait under that name.
func (c *Controller) claimFor(req *exchange.Request, s *seatedLoad, n need) fairqueue.Claim {
	claim, fleet := s.own, req.Load.Fleet
	switch stuck := s.stuckClaim(); {
	case c.parking.holds(stuck):
		claim = stuck
	case n.heavy && fleet != "" && fleet != claim.Workload && !c.parking.holds(claim):
		claim.Workload, claim.Client = fleet, claim.Workload+" "+claim.Client
	}
	if n.heavy {
		claim.Rank = int(req.Load.Rank)
	}
	claim.Weight, claim.Stay = n.weight, c.config.Queue.Hold(req)
	return claim
}

// place finds a heavy load its apiserver, and waits until the other replicas leave room there.
func (c *Controller) place(req *exchange.Request, s *seatedLoad, claim fairqueue.Claim) *status.Refusal {
	place := c.config.Capacity.Place(s.need.weight, s.need.patient)
	req.Upstream, s.leave = place.Upstream, place.Leave
	if req.Observed() {
		return nil
	}
	// This wait has a timeout of its own, since the head of a long queue has none left.
	asked := time.Now()
	c.asking.add(claim.Level, 1)
	grant, err := c.askKeeper(req.Context(), keeper.Claim{Upstream: place.Upstream, Seats: place.Seats, Claim: claim})
	c.asking.add(claim.Level, -1)
	req.Waited(time.Since(asked), c.heavyLoads.Reason)
	if err != nil {
		s.release()
		return c.heavyLoads.Refusal(req, req.Level, err)
	}
	if grant.Waited {
		place.Crowded()
	}
	s.leave = sync.OnceFunc(func() {
		grant.Release()
		place.Leave()
	})
	began := time.Now()
	s.rest = func(seat *fairqueue.Seat) {
		c.rests.release(c.heavyLoads, seat, s.own.Level, c.config.Capacity.Rest(time.Since(began)))
	}
	return nil
}

// askKeeper asks again for a load that may stay, which a keeper on another replica cannot know.
func (c *Controller) askKeeper(ctx context.Context, claim keeper.Claim) (keeper.Grant, error) {
	stay := claim.Stay
	claim.Stay = nil
	for {
		if grant, err := c.config.Keepers.Ask(ctx, claim); !errors.Is(err, fairqueue.ErrTimeout) || !stay() {
			return grant, err
		}
	}
}

// parkWhenIdle watches for an upstream that is stuck, and then for a client that is slow.
func (s *seatedLoad) parkWhenIdle(req *exchange.Request) {
	unanswered, answered := context.WithCancel(req.Context())
	go s.parkIfStuck(unanswered)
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
}
