package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

const (
	nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"
	// attemptTimeout is what a kubelet gives a request for its lease.
	attemptTimeout = 10 * time.Second
)

// Reconnect has many kubelets connect at the same instant, as when another replica
// dies, while those of Setup.Nodes stay connected and renew their leases.
type Reconnect struct {
	Setup
	Clients int
	Seed    uint64
}

type reconnectRun struct {
	// arrivals has one outcome for each newcomer, counted from the common start.
	quiet, leases, arrivals load.Summary
	retries                 int64
}

// Measure has them connect once through seawall, and once directly.
func (s Reconnect) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	all := s.Setup
	all.Nodes += s.Clients
	return all.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		runs, err := inRounds(ctx, l, []routePlan{seawallPlan, stockPlan}, 1, func(via *route) (reconnectRun, error) { return s.connectAtOnce(ctx, l, via) })
		if err != nil {
			return nil, err
		}
		ours, direct := runs[0][0], runs[1][0]
		return []report.Section{{
			Title: "Reconnect",
			Method: fmt.Sprintf("While %s nodes renew their leases, %s more kubelets connect at the same instant. Each reads its lease, and retries after 1 to 2 s until it is served.",
				report.Count(s.Nodes), report.Count(s.Clients)),
			Table: report.TableOf(
				pair("Leases of the connected nodes failed", report.Plain, ours.quiet.Failed+ours.leases.Failed, direct.quiet.Failed+direct.leases.Failed, report.NoneEver),
				pair("Their p99, before", report.Milliseconds, ours.quiet.P99, direct.quiet.P99, report.NoTarget),
				pair("Their p99", report.Milliseconds, ours.leases.P99, direct.leases.P99, report.NoTarget),
				pair("Newcomers never served", report.Plain, ours.arrivals.Failed, direct.arrivals.Failed, report.NoneEver),
				pair("Newcomers' attempts that failed", report.Plain, ours.retries, direct.retries, report.NoTarget),
				pair("Half of the newcomers served after", report.Seconds, ours.arrivals.P50, direct.arrivals.P50, report.NoTarget),
				pair("All newcomers served after", report.Seconds, ours.arrivals.Max, direct.arrivals.Max, report.NoTarget),
			),
		}}, nil
	})
}

func (s Reconnect) connectAtOnce(ctx context.Context, l *lab, via *route) (_ reconnectRun, err error) {
	heartbeats, err := load.StartHeartbeatsApart(ctx, via.Endpoint, l.cluster.Nodes[:s.Nodes], l.cluster.Kubelets[:s.Nodes])
	if err != nil {
		return reconnectRun{}, err
	}
	defer func() { err = errors.Join(err, heartbeats.Close()) }()
	nodes, ids := l.cluster.Nodes[s.Nodes:], l.cluster.Kubelets[s.Nodes:]
	for i := range ids {
		ids[i].Source = controlplane.SourceAddress(i)
	}
	newcomers, err := load.NewFleet(via.Endpoint, ids)
	if err != nil {
		return reconnectRun{}, err
	}
	defer newcomers.Close()

	var arrivals load.Recorder
	var retries atomic.Int64
	arrive := func(ctx context.Context, turn load.Turn) error {
		choices := choicesFor(s.Seed, turn)
		for {
			attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
			err := newcomers[turn.Client].Get(attempt, nodeLeasesPath+nodes[turn.Client])
			if cancel(); err == nil || ctx.Err() != nil {
				return err
			}
			retries.Add(1)
			pause(ctx, time.Second+time.Duration(choices.Int64N(int64(time.Second))))
		}
	}
	once := load.Schedule{Clients: s.Clients, Every: longestWait, For: longestWait, Synchronized: true}

	l.step("Leases alone, %s, for %s", via.name, s.Baseline)
	quiet, quietErr := heartbeats.During(func() { pause(ctx, s.Baseline) })
	l.step("Reconnect, %s: %s kubelets at once (seed %d)", via.name, report.Count(s.Clients), s.Seed)
	leases, leasesErr := heartbeats.During(func() {
		l.Progress.During(func() string { return "served: " + report.Share(arrivals.Summary().Sent, s.Clients) },
			func() { once.Measure(ctx, &arrivals, longestWait, arrive) },
			// As long as the baseline at least, so that the two p99s compare.
			func() { pause(ctx, s.Baseline) })
	})
	l.showFailures("lease", leases)
	l.showFailures("newcomer", arrivals.Summary())
	return reconnectRun{quiet, leases, arrivals.Summary(), retries.Load()}, errors.Join(quietErr, leasesErr, ctx.Err())
}

// choicesFor gives each turn the same numbers in whatever order the turns run.
func choicesFor(seed uint64, turn load.Turn) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(turn.Round)<<32|uint64(turn.Client)))
}
