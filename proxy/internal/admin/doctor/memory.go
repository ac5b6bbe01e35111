package doctor

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// What a replica holds, as the benchmarks measure it.
const (
	idleBytes, connectionBytes, watchBytes = 53 << 20, 37 << 10, 7 << 10
	// An apiserver does not count its connections.
	connectionsPerNode = 4
)

// Seawall sheds from these parts of its memory and of its connections.
const usableMemory, usablePlaces = 0.6, 0.8

// Memory is what the flags say about a replica's.
type Memory struct {
	// Limit is zero for none. It gives a place to one connection for each PerPlace bytes.
	Limit, PerPlace int64
	// Private says that the other replicas' apiservers cannot be asked.
	Private bool
}

// clientCounts are what a cluster's clients hold open.
type clientCounts struct {
	nodes, watches, apiservers int
	// pods is their size in etcd.
	pods int64
}

func (e *environment) memory(ctx context.Context) []Finding {
	f := checkMemory.of("")
	type reading struct {
		catalog.Catalog
		err error
	}
	all := clientCounts{apiservers: len(e.Upstreams.All())}
	for _, r := range inParallel(e.ready, func(u *upstream.Upstream) *reading {
		r := new(reading)
		r.err = r.ReadSizes(ctx, e.Upstreams.OwnAt(u))
		return r
	}) {
		if r.err != nil {
			return []Finding{f.skip("cannot read an apiserver's metrics: %v", r.err)}
		}
		all.nodes = max(all.nodes, int(r.Size(schema.GroupResource{Resource: "nodes"}).Objects))
		all.watches += r.Watches()
		pods := r.Size(schema.GroupResource{Resource: "pods"})
		all.pods = max(all.pods, pods.Objects*pods.ObjectBytes)
	}
	return []Finding{e.compareMemory(f, all)}
}

func (e *environment) compareMemory(f Finding, all clientCounts) Finding {
	if e.Memory.Private {
		const usualApiservers = 3
		all.watches, all.apiservers = all.watches*usualApiservers/all.apiservers, usualApiservers
	}
	// One replica stands beside each apiserver, and one of them is down.
	replicas, copied := max(1, all.apiservers-1), int64(0)
	if !e.Mirror.Choice.Off() { // pods are what a storm most often asks for
		copied = copies.Reservation(copies.Key{Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}, Encoding: wire.JSON}, all.pods)
	}
	connections, watches := int64(all.nodes*connectionsPerNode/replicas), int64(all.watches/replicas)
	need := int64(max(float64(idleBytes+connections*connectionBytes+watches*watchBytes+copied)/usableMemory, float64(connections*e.Memory.PerPlace)/usablePlaces))

	who := "one replica needs"
	if replicas > 1 {
		who = fmt.Sprintf("each of %d replicas, with one more down, needs", replicas)
	}
	needs := fmt.Sprintf("for %d nodes and %d watches, %s about %s", all.nodes, all.watches, who, mebibytes(need))
	remedy := fmt.Sprintf("Raise the memory limit to at least %s, and more to leave room for growth.", mebibytes(need))
	switch {
	case e.Memory.Limit == 0:
		return f.ok("%s, and there is no memory limit", needs)
	case need <= e.Memory.Limit:
		return f.ok("%s, and the limit is %s", needs, mebibytes(e.Memory.Limit))
	case e.TokensOnly:
		remedy += " Less will do if only some clients use this seawall."
	}
	return f.warn("%s, but the limit is %s, so seawall would refuse clients, even under --observe", needs, mebibytes(e.Memory.Limit)).remedy(remedy)
}
