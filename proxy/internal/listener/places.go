package listener

import (
	"container/list"
	"net/netip"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// percentFor is how full known callers may make the listener, by the newcomer's level.
var percentFor = [exchange.Levels]int{
	exchange.BreakGlass: 100, exchange.Heartbeats: 97, exchange.ControlPlane: 97, exchange.People: 90, exchange.Workloads: 80, exchange.Lowest: 80,
}

const (
	// Once the listener is half full, a client gets a fiftieth of it, and a workload half.
	clientDivisor, workloadDivisor = 50, 2
	// few connections are never held against a client or an address.
	few = 16
)

// places says whose each connection is. The listener's mutex guards it.
type places struct {
	limit      int
	known      int
	byClient   map[exchange.Client]int
	byWorkload map[string]int

	unknown       *list.List // of *conn, oldest first
	unknownByPeer map[netip.Addr]*list.List
}

func newPlaces(limit int) places {
	return places{
		limit: limit, byClient: map[exchange.Client]int{}, byWorkload: map[string]int{},
		unknown: list.New(), unknownByPeer: map[netip.Addr]*list.List{},
	}
}

func (p *places) arrive(c *conn) {
	if p.unknownByPeer[c.peer] == nil {
		p.unknownByPeer[c.peer] = list.New()
	}
	c.amongAll, c.amongPeers = p.unknown.PushBack(c), p.unknownByPeer[c.peer].PushBack(c)
}

func (p *places) victim(newcomer *conn) *conn {
	line := p.unknown
	if own := p.unknownByPeer[newcomer.peer]; own.Len() > few {
		line = own
	}
	return line.Front().Value.(*conn)
}

func (p *places) hasRoom(level exchange.Level) bool { return 100*p.known < percentFor[level]*p.limit }

func (p *places) admit(c *conn, req *exchange.Request) bool {
	// Behind a balancer, all kube-proxies are one client.
	manyInOne := req.Client.ByAddress && req.CallerLevel <= exchange.ControlPlane
	greedy := !manyInOne && p.byClient[req.Client] >= max(p.limit/clientDivisor, few) ||
		!req.Caller.IsNode() && p.byWorkload[req.Client.Workload] >= max(p.limit/workloadDivisor, few)
	if !p.hasRoom(req.CallerLevel) || greedy && 2*p.known >= p.limit && !req.Exempt() {
		return false
	}
	p.leave(c)
	c.client = req.Client
	c.Admitted.Store(true)
	p.count(c.client, 1)
	return true
}

func (p *places) leave(c *conn) {
	if c.Admitted.Load() {
		p.count(c.client, -1)
		return
	}
	p.unknown.Remove(c.amongAll)
	p.unknownByPeer[c.peer].Remove(c.amongPeers)
	if p.unknownByPeer[c.peer].Len() == 0 {
		delete(p.unknownByPeer, c.peer)
	}
}

func (p *places) count(client exchange.Client, change int) {
	p.known += change
	p.byClient[client] += change
	if p.byClient[client] == 0 {
		delete(p.byClient, client)
	}
	p.byWorkload[client.Workload] += change
	if p.byWorkload[client.Workload] == 0 {
		delete(p.byWorkload, client.Workload)
	}
}
