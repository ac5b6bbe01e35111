package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	Clients  int
	Baseline time.Duration
	Seed     uint64
}

type reconnectResult struct {
	trial
	// arrivals has one outcome for each client, counted from the common start.
	arrivals load.Summary
	retries  int
}

// Run fails if a connected node's lease failed through seawall, or a newcomer was
// never served.
func (r Reconnect) Run(ctx context.Context, out io.Writer) error {
	all := r.Setup
	all.Nodes += r.Clients
	return all.inLab(ctx, out, "", func(l *lab) error {
		nodes, kubelets := l.cluster.Nodes[r.Nodes:], l.cluster.Kubelets[r.Nodes:]
		l.cluster.Nodes, l.cluster.Kubelets = l.cluster.Nodes[:r.Nodes], l.cluster.Kubelets[:r.Nodes]
		for i := range kubelets {
			kubelets[i].Source = controlplane.SourceAddress(i)
		}
		runs, err := onEachRoute(ctx, l, []routePlan{stockPlan, seawallPlan}, func(via route) (reconnectResult, error) {
			return r.stampede(ctx, l, via, nodes, kubelets)
		})
		if err != nil {
			return err
		}
		trialTable(runs, func(row func(string, func(reconnectResult) string)) {
			row("Newcomers never served", func(r reconnectResult) string { return report.Failures(r.arrivals) })
			row("Their attempts that failed", func(r reconnectResult) string { return report.Count(r.retries) })
			row("Served after, p50 / p99", func(r reconnectResult) string { return report.Latency(r.arrivals) })
			row("All served after", func(r reconnectResult) string { return report.Duration(r.arrivals.Max) })
		}).Print(out)
		if arrivals := runs[1].arrivals; arrivals.Failed > 0 {
			err = fmt.Errorf("newcomers were never served: %s", report.Failures(arrivals))
		}
		return errors.Join(err, judgeTrials(runs))
	})
}

func (r Reconnect) stampede(ctx context.Context, l *lab, via route, nodes []string, ids []controlplane.Identity) (_ reconnectResult, err error) {
	heartbeats, err := load.StartHeartbeatsApart(ctx, via.Endpoint, l.cluster.Nodes, l.cluster.Kubelets)
	if err != nil {
		return reconnectResult{}, err
	}
	defer func() { err = errors.Join(err, heartbeats.Close()) }()
	newcomers, err := load.NewFleet(via.Endpoint, ids)
	if err != nil {
		return reconnectResult{}, err
	}
	defer newcomers.Close()

	var arrivals load.Recorder
	var retries atomic.Int64
	arrive := func(turn load.Turn) {
		choices := choicesFor(r.Seed, turn)
		arrivals.MeasureWithin(ctx, turn.Due, patience, func(ctx context.Context) error {
			for {
				attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
				err := newcomers[turn.Client].Get(attempt, nodeLeasesPath+nodes[turn.Client])
				if cancel(); err == nil || ctx.Err() != nil {
					return err
				}
				retries.Add(1)
				pause(ctx, time.Second+time.Duration(choices.Int64N(int64(time.Second))))
			}
		})
	}
	status := func() string { return "served: " + report.Share(arrivals.Summary().Sent, r.Clients) }
	once := load.Schedule{Clients: r.Clients, Every: patience, For: patience, Synchronized: true}

	l.progress.Step(fmt.Sprintf("Leases alone, %s, for %s", via.name, r.Baseline))
	quiet, quietErr := heartbeats.During(func() { pause(ctx, r.Baseline) })
	l.progress.Step(fmt.Sprintf("Reconnect, %s: %s kubelets at once (seed %d)", via.name, report.Count(r.Clients), r.Seed))
	var used usage
	disturbed, disturbedErr := heartbeats.During(func() {
		used, err = l.usageDuring(ctx, via, func() {
			// As long as the baseline at least, so that the two p99s compare.
			l.progress.During(status, func() { once.Run(ctx, arrive) }, func() { pause(ctx, r.Baseline) })
		})
	})
	result := reconnectResult{arrivals: arrivals.Summary(), retries: int(retries.Load()), trial: trial{
		route: via.name, protected: via.seawall != nil, usage: used,
		quiet: []probeResult{{name: "Node leases", Summary: quiet}}, disturbed: []probeResult{{name: "Node leases", Summary: disturbed}},
	}}
	l.showFailures("newcomer", result.arrivals)
	return result, errors.Join(quietErr, disturbedErr, err)
}
