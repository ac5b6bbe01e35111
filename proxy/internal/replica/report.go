package replica

import (
	"time"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
)

// ReportInterval is how often replicas tell each other their demand.
const ReportInterval = 500 * time.Millisecond

// A Report is what one replica tells the others. Replicas of different releases
// read it as JSON, so its fields keep their names.
type Report struct {
	store.Peer
	// Leaving says that it has stopped serving.
	Leaving bool `json:",omitzero"`

	// Busy has the upstream groups whose windows it is using.
	Busy      []string   `json:",omitempty"`
	Spendings []Spending `json:",omitempty"`
	Tallies   []Tally    `json:",omitempty"`
	Endpoint  *Endpoint  `json:",omitempty"`
	// Top is a TopResponse in protobuf.
	Top []byte `json:",omitempty"`
}

// An Endpoint is where a replica is asked for its history.
type Endpoint struct {
	Address string
	// Key is the public key by which it is known, for as long as it runs. Direct replicas have none.
	Key []byte
}

// A Budget names one bucket, the same way in every replica.
type Budget struct {
	Rule    string
	Per     policy.Per
	Who     exchange.Client `json:",omitzero"`
	Size    int             // in requests, or microseconds of cost
	ByBytes bool            `json:",omitzero"`
	ByCost  bool            `json:",omitzero"`
	Every   time.Duration
}

// A Spending is one replica's use of a budget since its last report.
type Spending struct {
	Budget        Budget
	Spent, Demand float64 `json:",omitzero"`
	// Left lets a replica that has just started catch up.
	Left float64
}

// A Tally is one replica's part of a fleet of clients.
type Tally struct {
	Shape exchange.Shape
	// Kind is the way in which the fleet costs the apiserver.
	Kind uint8 `json:",omitzero"`
	Tier uint8
	Name string
	// Size counts all who could be judged in the fleet, and the rest those who are.
	Size                                  int
	Clients, Repeaters, Watchers, Pollers int           `json:",omitzero"`
	Demand                                float64       `json:",omitzero"`
	Idle                                  time.Duration `json:",omitzero"`
}

// Plus adds the parts of two replicas.
func (t Tally) Plus(other Tally) Tally {
	if t.Clients == 0 || other.Clients > 0 && other.Idle < t.Idle {
		t.Idle = other.Idle
	}
	t.Size += other.Size
	t.Clients += other.Clients
	t.Repeaters += other.Repeaters
	t.Watchers += other.Watchers
	t.Pollers += other.Pollers
	t.Demand += other.Demand
	return t
}
