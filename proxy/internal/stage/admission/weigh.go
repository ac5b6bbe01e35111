package admission

import (
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// From wholeSeatCost on, a load keeps a core to itself for long enough to be felt,
// whatever the tolerance.
const wholeSeatCost = 100 * time.Millisecond

// A need is the room that a load takes, by its price of the moment.
type need struct {
	heavy bool
	// weight is in seats of its pool.
	weight float64
	// patient says that it is under the tolerance for first loads.
	patient bool
}

// needOf lets loads share a heavy seat while their costs add up to no more than the
// tolerance, which is then the longest that they can delay a light request.
func (c *Controller) needOf(req *exchange.Request, scouting bool) need {
	load := req.Load
	cost := load.Cost()
	if guess, unmeasured := load.Guess(); unmeasured {
		if !scouting || guess >= exchange.HeavyCost {
			return need{heavy: true, weight: 1}
		}
		cost = guess
	}
	switch tolerances := c.config.Tolerances; {
	case cost < exchange.HeavyCost && load.Shape.Selectors != "" && load.Shape.Scope < exchange.NodeScope:
		return need{weight: inGETs(exchange.HeavyCost)} // what it scans shows only after several answers
	case cost < exchange.HeavyCost:
		return need{weight: inGETs(cost)}
	case max(cost, load.Whole) >= wholeSeatCost:
		return need{heavy: true, weight: 1}
	case load.Rank == exchange.Repeat || req.Storming:
		return need{heavy: true, weight: min(1, float64(cost)/float64(tolerances.Usual))}
	default:
		return need{heavy: true, weight: min(1, float64(cost)/float64(tolerances.FirstLoads)), patient: true}
	}
}
