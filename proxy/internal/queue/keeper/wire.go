package keeper

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// A claim is posted to seatPath. The answer is a 200 that stays open for as long as the
// seat is held, or a 429 or a 408 from a queue that is full or slow.
const (
	seatPath     = "/v1/seat"
	waitedHeader = "Seawall-Waited"
	maxClaimSize = 16 << 10

	// A replica that does not answer a ping, or a dial, within patience is taken to be gone.
	patience = time.Second
)

// A wireClaim is read by replicas of other releases, so its fields keep their names.
type wireClaim struct {
	Upstream, Workload, Client string
	Seats, Level, Rank         int
	Weight                     float64
}

func toWire(c Claim) wireClaim {
	// A name only takes turns, so a long one may as well be cut.
	clip := func(name string) string { return name[:min(len(name), 512)] }
	return wireClaim{Upstream: c.Upstream, Workload: clip(c.Workload), Client: clip(c.Client), Seats: c.Seats, Level: c.Level, Rank: c.Rank, Weight: c.Weight}
}

func (w wireClaim) claim() Claim {
	return Claim{w.Upstream, w.Seats, fairqueue.Claim{Level: w.Level, Workload: w.Workload, Client: w.Client, Rank: w.Rank, Weight: w.Weight}}
}

func http2Only() (*http.Protocols, *http.HTTP2Config) {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &protocols, &http.HTTP2Config{SendPingTimeout: patience, PingTimeout: patience, WriteByteTimeout: patience}
}
