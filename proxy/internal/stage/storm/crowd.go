package storm

import (
	"regexp"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/replica"
)

// A kind is the way in which a crowd costs the apiserver. Replicas tell it each other
// by number.
type kind uint8

const (
	loads kind = iota
	heavyRequests
	lightRequests
	events
	// Reviews are told as loads, and known by their verb.
	reviews

	reviewVerb = "create"
)

type crowdKey struct {
	kind  kind
	shape exchange.Shape
}

type tier uint8

const (
	oneWorkload tier = iota
	oneFamily
	others

	tiers = iota
)

// A fleet is the clients that are judged, and take turns, together.
type fleet struct {
	tier tier
	name string
}

var numbered = regexp.MustCompile(`[A-Za-z]*[0-9][A-Za-z0-9]*`)

func familyOf(workload string) string { return numbered.ReplaceAllString(workload, "*") }

// A crowd is everyone who lately asked for one shape.
type crowd struct {
	crowdKey
	thresholds *Thresholds
	members    map[memberID]*member
	sizes      map[fleet]int
	costly     map[fleet]time.Time // since when its demand has been a storm's
	// tallied is for the other replicas, and elsewhere is from them.
	tallied   []replica.Tally
	elsewhere map[fleet]replica.Tally
	// insistent has the storms whose clients really repeat, and are not just held.
	storms, insistent map[fleet]bool
}

func newCrowd(key crowdKey, thresholds *Thresholds) *crowd {
	return &crowd{crowdKey: key, thresholds: thresholds, members: map[memberID]*member{}, sizes: map[fleet]int{}}
}

func (c *crowd) add(id memberID, level exchange.Level, namespace string) *member {
	m := newMember(id, level, namespace, c.kind)
	m.joined = true
	c.members[id] = m
	for _, f := range m.fleets {
		c.sizes[f]++
	}
	return m
}

func (c *crowd) remove(m *member) {
	delete(c.members, m.id)
	for _, f := range m.fleets {
		c.sizes[f]--
		if c.sizes[f] == 0 {
			delete(c.sizes, f)
		}
	}
}

func (c *crowd) fleetOf(m *member) fleet {
	needed := c.thresholds.Clients
	if !m.joined {
		needed--
	}
	for _, f := range m.fleets {
		if c.sizes[f]+c.elsewhere[f].Size >= needed {
			return f
		}
	}
	return m.fleets[oneWorkload]
}

// includes reports whether m is part of a storm: by its workload's repeats or
// its own, and never for asking once what others ask. The looser the fleet, the
// more it takes.
func (c *crowd) includes(f fleet, m *member) bool {
	return c.storms[f] && m.asks > [tiers]int{oneWorkload: 0, oneFamily: 1, others: 2}[f.tier]
}
