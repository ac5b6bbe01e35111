package storm

import "seawall.dev/seawall/proxy/internal/exchange"

// A room bounds the clients that are tracked, and no workload gets more than a quarter
// of it. Past that, newcomers go unjudged: they still need seats.
type room struct {
	size, members int
	byWorkload    map[string]int
}

func newRoom(size int) room { return room{size: size, byWorkload: map[string]int{}} }

func (r *room) enter(id memberID) bool {
	if r.members >= r.size || r.byWorkload[id.client.Workload] >= r.size/4 {
		return false
	}
	r.members++
	r.byWorkload[id.client.Workload]++
	return true
}

func (r *room) leave(id memberID) {
	r.members--
	r.byWorkload[id.client.Workload]--
	if r.byWorkload[id.client.Workload] == 0 {
		delete(r.byWorkload, id.client.Workload)
	}
}

func (g *Guard) roomFor(k kind) *room {
	if k == loads || k == reviews {
		return &g.loadRoom
	}
	return &g.otherRoom
}

func memberOf(req *exchange.Request) memberID {
	id := memberID{client: req.Client, workload: req.Client.Workload}
	if req.Client.ByAddress {
		id.port = req.Source.Port()
	}
	return id
}

// join returns nils for a client that there is no room for.
func (g *Guard) join(key crowdKey, id memberID, level exchange.Level, namespace string) (*crowd, *member) {
	c := g.crowds[key]
	if c != nil && c.members[id] != nil {
		return c, c.members[id]
	}
	if !g.roomFor(key.kind).enter(id) {
		return nil, nil
	}
	if c == nil {
		key.shape = key.shape.Clone()
		c = newCrowd(key, &g.thresholds)
		g.crowds[key] = c
	}
	return c, c.add(id, level, namespace)
}

// standIn returns a copy of a request's member, which may be changed freely. It returns
// nils if the crowd has no storm.
func (g *Guard) standIn(k kind, req *exchange.Request) (*crowd, *member) {
	id, c := memberOf(req), g.crowds[crowdKey{k, req.Shape()}]
	switch {
	case c == nil || len(c.storms) == 0:
		return nil, nil
	case c.members[id] != nil:
		return c, new(*c.members[id])
	default: // even if the room is full, since it stands for the workload's tracked clients
		return c, newMember(id, req.Level, req.Info.Namespace, k)
	}
}
