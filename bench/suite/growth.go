package suite

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/standin"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// flat is how much more a request or a client may cost among ten times as many.
	flat = 1.25
	// collectionTimeout is far beyond what a busy seawall takes to fill its heap.
	collectionTimeout = 5 * time.Minute
)

// A size is what one seawall serves at a step of its growth, and what that takes.
type size struct {
	nodes, watches      int
	cpu, live, resident report.Samples
}

func (r *run) growth(ctx context.Context, l *lab) ([]report.Section, error) {
	kubelets, err := l.kubelets(r.Nodes)
	if err != nil {
		return nil, err
	}
	sizes := []*size{{nodes: 1}, {nodes: r.Nodes / 10}, {nodes: r.Nodes}, {nodes: r.Nodes, watches: r.Watches / 10}, {nodes: r.Nodes, watches: r.Watches}}
	for range r.Rounds {
		if err := r.grow(ctx, l, kubelets, sizes); err != nil {
			return nil, err
		}
	}
	empty, fewNodes, allNodes, fewWatches, allWatches := sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
	perNode := func(s *size) report.Samples { return s.liveBeyond(empty, s.nodes-empty.nodes) }
	perWatch := func(s *size) report.Samples { return s.liveBeyond(allNodes, s.watches) }
	r.basis.empty, r.basis.perConnection, r.basis.perWatch = empty.live.Median(), perNode(allNodes).Median(), perWatch(allWatches).Median()

	nodes := func(s *size) string { return report.Count(s.nodes) + " nodes" }
	watches := func(s *size) string { return report.Count(s.watches) + " watches" }
	return []report.Section{{
		Title: "Growth",
		Method: fmt.Sprintf("One seawall gains nodes, each with its certificate and connection, and then watches, %d times over. At each size all the nodes "+
			"renew leases on the stand-in, %d at a time, for whole cycles of the garbage collector. Memory is `seawall_memory_live_bytes`, "+
			"which leaves garbage out. With no memory limit to keep to, the last size had %s resident.",
			r.Rounds, inFlight, allWatches.resident.Format(report.Mebibytes)),
		Table: report.TableOf(
			report.Against("CPU for a request, "+nodes(allNodes), report.Microseconds, allNodes.cpu, fewNodes.cpu, nodes(fewNodes), report.Costs(flat)),
			report.Against("Memory for a node, "+nodes(allNodes), report.Kibibytes, perNode(allNodes), perNode(fewNodes), nodes(fewNodes), report.Costs(flat)),
			report.Against("CPU for a request, "+watches(allWatches), report.Microseconds, allWatches.cpu, fewWatches.cpu, watches(fewWatches), report.Costs(flat)),
			report.Against("Memory for a watch, "+watches(allWatches), report.Kibibytes, perWatch(allWatches), perWatch(fewWatches), watches(fewWatches), report.Costs(flat)),
		),
	}}, nil
}

func (s *size) liveBeyond(smaller *size, added int) (each report.Samples) {
	for i, live := range s.live {
		each = append(each, (live-smaller.live[i])/float64(added))
	}
	return each
}

func (r *run) grow(ctx context.Context, l *lab, kubelets []controlplane.Identity, sizes []*size) error {
	// The nodes renew their leases far more often than real ones, so their limit is raised. It is still checked.
	c, err := l.start(ctx, seawall, l.standIn.Endpoint, nil, "--client-qps=1000000", "--client-burst=1000000")
	if err != nil {
		return err
	}
	defer c.stop()
	var checks []func() error
	var last size
	for _, s := range sizes {
		r.Progress.Step(fmt.Sprintf("  nodes: %s, watches: %s", report.Count(s.nodes), report.Count(s.watches)))
		if err := c.add(ctx, c.Endpoint, kubelets[last.nodes:s.nodes]); err != nil {
			return err
		}
		stillOpen, err := c.watch(ctx, s.watches-last.watches, standin.WatchPath)
		if err != nil {
			return err
		}
		checks, last = append(checks, stillOpen), *s
		if err := r.measureSize(ctx, c, s); err != nil {
			return err
		}
	}
	for _, stillOpen := range checks {
		err = errors.Join(err, stillOpen())
	}
	return err
}

func (r *run) measureSize(ctx context.Context, c *contender, s *size) error {
	if _, err := r.renewUntilCollected(ctx, c, 0); err != nil {
		return err
	}
	cpu, err := cpuPerRequest(func() (int, error) { return r.renewUntilCollected(ctx, c, 2*r.sampleTime()) }, c.Meter)
	if err != nil {
		return err
	}
	metrics, metricsErr := c.seawall.Metrics(ctx)
	resident, residentErr := c.Resident()
	s.cpu, s.resident = append(s.cpu, cpu[0]), append(s.resident, float64(resident))
	s.live = append(s.live, metrics.Sum("seawall_memory_live_bytes", nil))
	return errors.Join(metricsErr, residentErr)
}

// renewUntilCollected stops just after a garbage collection. A large heap is
// collected seldom and at length, so a fixed time could miss its cost.
func (r *run) renewUntilCollected(ctx context.Context, c *contender, atLeast time.Duration) (requests int, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, collectionTimeout, errors.New("seawall collected no garbage"))
	defer cancel()
	lease := make([]byte, standin.LeaseBytes)
	renew := backToBack(inFlight, func(node int) call {
		return call{method: http.MethodPut, path: standin.LeasePath + nodeName(node), protobuf: lease, answerBytes: standin.LeaseBytes}
	})
	first := -1.0
	for d := atLeast; ; d = 2 * r.Turn {
		sent, renewErr := renew(ctx, c.clients, d)
		metrics, metricsErr := c.seawall.Metrics(ctx)
		if err := errors.Join(renewErr, metricsErr); err != nil {
			return 0, err
		}
		requests += sent
		switch collections := metrics.Sum("go_gc_duration_seconds_count", nil); {
		case first < 0:
			first = collections
		case collections > first:
			return requests, nil
		}
	}
}
