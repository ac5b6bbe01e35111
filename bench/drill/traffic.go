package drill

import (
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/rest"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

const probeInterval = 250 * time.Millisecond

func (s Storm) send(ctx context.Context, out io.Writer, progress *report.Progress, user *rest.Config, namespace string, tokens []string) error {
	configs := []*rest.Config{user}
	for _, token := range tokens {
		agent := rest.AnonymousClientConfig(user)
		agent.BearerToken = token
		configs = append(configs, agent)
	}
	fleet, err := load.ConnectWith(ctx, configs)
	if err != nil {
		return err
	}
	defer fleet.Close()
	you, agents := fleet[0], fleet[1:]
	lease, err := you.HoldLease(ctx, namespace, leaseName)
	if err != nil {
		return err
	}
	probes := []load.Probe{
		{Name: "Your lease renewals", Clients: 1, Every: probeInterval, Send: func(ctx context.Context, _ load.Turn) error { return lease.Renew(ctx) }},
		{Name: "Your GETs", Clients: 1, Every: probeInterval, Send: func(ctx context.Context, _ load.Turn) error {
			return you.Get(ctx, "/api/v1/namespaces/"+namespace)
		}},
	}
	var lists load.Recorder
	probeFor := func(d time.Duration, work ...func()) []load.Recorder {
		recorders := make([]load.Recorder, len(probes))
		for i, probe := range probes {
			work = append(work, func() { probe.Run(ctx, &recorders[i], d, nil) })
		}
		progress.During(func() string { return "lease renewals failed: " + report.Failures(recorders[0].Summary()) }, work...)
		return recorders
	}
	progress.Step(fmt.Sprintf("Probes alone, for %s", s.Baseline))
	before := probeFor(s.Baseline)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	progress.Step(fmt.Sprintf("The storm, for %s", s.Duration))
	during := probeFor(s.Duration, func() {
		schedule := load.Schedule{Clients: len(agents), Every: s.Interval, For: s.Duration, Synchronized: s.Synchronized}
		schedule.Measure(ctx, &lists, s.Interval, func(ctx context.Context, turn load.Turn) error {
			_, err := agents[turn.Client].List(ctx, load.List{Path: "/api/v1/pods"})
			return err
		})
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	table := report.NewTable("before the storm", "in the storm")
	for i, probe := range probes {
		both := []load.Summary{before[i].Summary(), during[i].Summary()}
		report.Compare(table, both, probe.Name+" failed", report.Failures)
		report.Compare(table, both, probe.Name+", p50 / p99", report.Latency)
	}
	table.Row("Agents' LISTs failed", "-", report.Failures(lists.Summary()))
	table.Print(out)
	return nil
}
