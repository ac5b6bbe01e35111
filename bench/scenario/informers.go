package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	networkNamespace = "network"
	idleLists        = 9
)

// Informers looks for false alarms. An agent on every node, all of one service
// account, starts real informers at the same instant as the usual exporters
// load the cluster. Apart from that, one client lists on an idle cluster.
type Informers struct {
	Setup
	Pods, Services        int
	Baseline, SyncTimeout time.Duration
}

type startupResult struct {
	trial
	agents, exporters load.Summary
	idle              idleResult
}

type idleResult struct {
	first time.Duration
	lists load.Summary
}

// starters are the clients that start together.
type starters struct{ agents, exporters []controlplane.Identity }

// Run fails if, through seawall, a probe or a load fails or a storm is named.
func (s Informers) Run(ctx context.Context, out io.Writer) error {
	return s.inLab(ctx, out, "", func(l *lab) error {
		who, err := l.seedProbers(ctx)
		if err != nil {
			return err
		}
		ids, err := s.seed(ctx, l)
		if err != nil {
			return err
		}
		plans := []routePlan{stockPlan, seawallPlan}
		idle, err := onEachRoute(ctx, l, plans, func(via route) (idleResult, error) {
			return s.listWhileIdle(ctx, l, via, ids.exporters[0])
		})
		if err != nil {
			return err
		}
		runs, err := onEachRoute(ctx, l, plans, func(via route) (startupResult, error) {
			return s.startTogether(ctx, l, via, who, ids)
		})
		if err != nil {
			return err
		}
		for i := range runs {
			runs[i].idle = idle[i]
		}
		printStartup(out, runs)
		return runs[1].judgeStartup()
	})
}

// Compare repeats the start. A run's requests are the pairs of informers.
func (s Informers) Compare(ctx context.Context, out io.Writer, rounds int) (runs Routes[LoadRun], err error) {
	err = s.inLab(ctx, out, "", func(l *lab) error {
		who, err := l.seedProbers(ctx)
		if err != nil {
			return err
		}
		ids, err := s.seed(ctx, l)
		if err != nil {
			return err
		}
		runs, err = bothWaysInRounds(ctx, l, rounds, func(via route) (LoadRun, error) {
			result, err := s.startTogether(ctx, l, via, who, ids)
			if err != nil {
				return LoadRun{}, err
			}
			return result.loadRun(result.agents), nil
		})
		return err
	})
	return runs, err
}

func (s Informers) seed(ctx context.Context, l *lab) (ids starters, err error) {
	if err := l.seedPods(ctx, s.Pods); err != nil {
		return ids, err
	}
	l.progress.Step(fmt.Sprintf("Seeding %s Services", report.Count(s.Services)))
	if err := l.cluster.Services(ctx, s.Services); err != nil {
		return ids, err
	}
	if err := l.cluster.ReadersNamespace(ctx, networkNamespace); err != nil {
		return ids, err
	}
	if ids.agents, err = l.cluster.Workload(ctx, seed.Workload{Namespace: networkNamespace, Name: "agent", Pods: s.Nodes}); err != nil {
		return ids, err
	}
	ids.exporters, err = l.seedExporters(ctx)
	return ids, err
}

func (s Informers) listWhileIdle(ctx context.Context, l *lab, via route, id controlplane.Identity) (idleResult, error) {
	l.progress.Step(fmt.Sprintf("One client lists all pods %d times on an idle cluster, %s", idleLists, via.name))
	client, err := load.Connect(ctx, via.Endpoint, []controlplane.Identity{id})
	if err != nil {
		return idleResult{}, err
	}
	defer client.Close()
	var (
		lists load.Recorder
		first time.Duration
	)
	for i := range idleLists {
		start := time.Now()
		lists.MeasureWithin(ctx, start, s.SyncTimeout, func(ctx context.Context) error {
			_, err := client[0].List(ctx, load.List{Path: allPodsPath})
			return err
		})
		if i == 0 {
			first = time.Since(start)
		}
	}
	result := idleResult{first: first, lists: lists.Summary()}
	l.showFailures("LIST", result.lists)
	return result, ctx.Err()
}

func (s Informers) startTogether(ctx context.Context, l *lab, via route, who probers, ids starters) (startupResult, error) {
	limit := max(s.Baseline, s.SyncTimeout)
	probes, err := l.connectProbes(ctx, via, who, s.Baseline+limit)
	if err != nil {
		return startupResult{}, err
	}
	defer probes.close()
	clients, err := load.Connect(ctx, via.Endpoint, slices.Concat(ids.agents, ids.exporters))
	if err != nil {
		return startupResult{}, err
	}
	defer clients.Close()

	// Informers go on watching after they have synced, until the run is over.
	watching, stopWatching := context.WithCancel(ctx)
	var informers sync.WaitGroup
	defer informers.Wait()
	defer stopWatching()

	var synced, loaded load.Recorder
	run := func() {
		start := time.Now()
		var starting sync.WaitGroup
		starting.Go(func() { startExporters(ctx, clients[len(ids.agents):], s.SyncTimeout, &loaded) })
		for i, node := range l.cluster.Nodes {
			services, pods := clients[i].NodeInformers(node)
			informers.Go(func() { services.RunWithContext(watching) })
			informers.Go(func() { pods.RunWithContext(watching) })
			starting.Go(func() {
				synced.MeasureWithin(ctx, start, s.SyncTimeout, func(ctx context.Context) error {
					return s.awaitSync(ctx, services, pods)
				})
			})
		}
		starting.Wait()
		// As long as the baseline at least, so that the two p99s compare.
		pause(ctx, time.Until(start.Add(s.Baseline)))
	}
	t, err := l.runTrial(ctx, via, probes, s.Baseline, disturbance{
		title: fmt.Sprintf("%s pairs of informers and %d exporters start together, %s", report.Count(s.Nodes), len(exporters), via.name),
		limit: limit,
		run:   run,
		status: func() string {
			sofar := synced.Summary()
			return "pairs synced: " + report.Count(sofar.Sent-sofar.Failed)
		},
	})
	result := startupResult{trial: t, agents: synced.Summary(), exporters: loaded.Summary()}
	l.showFailures("pair of informers", result.agents)
	l.showFailures("exporter", result.exporters)
	return result, err
}

// awaitSync does not take an informer's word for it: a truncated load would sync too.
func (s Informers) awaitSync(ctx context.Context, services, pods cache.SharedInformer) error {
	if !cache.WaitForCacheSync(ctx.Done(), services.HasSynced, pods.HasSynced) {
		return ctx.Err()
	}
	gotServices, gotPods := len(services.GetStore().ListKeys()), len(pods.GetStore().ListKeys())
	// The agent's own pod is on its node too.
	if wantPods := s.Pods/s.Nodes + 1; gotServices < s.Services || gotPods < wantPods {
		return fmt.Errorf("synced with %d Services and %d pods, want at least %d and %d", gotServices, gotPods, s.Services, wantPods)
	}
	return nil
}

func printStartup(out io.Writer, runs []startupResult) {
	slowest := func(s load.Summary) string {
		if s.Failed > 0 {
			return "never"
		}
		return report.Duration(s.Max)
	}
	trialTable(runs, func(row func(string, func(startupResult) string)) {
		row("Informer pairs that did not sync", func(r startupResult) string { return report.Failures(r.agents) })
		row("All informers synced after", func(r startupResult) string { return slowest(r.agents) })
		row("Exporters' collections that did not load", func(r startupResult) string { return report.Failures(r.exporters) })
		row("All exporters loaded four ways after", func(r startupResult) string { return slowest(r.exporters) })
		row("Storms named", startupResult.formatStormsStarted)
		row("Idle cluster: LISTs failed", func(r startupResult) string { return report.Failures(r.idle.lists) })
		row("Idle cluster: first / median LIST", func(r startupResult) string {
			return report.Duration(r.idle.first) + " / " + report.Duration(r.idle.lists.P50)
		})
	}).Print(out)
}

func (r startupResult) judgeStartup() error {
	problems := []error{r.judge()}
	if named := max(r.storms.started, len(r.storms.logged)); named > 0 {
		problems = append(problems, fmt.Errorf("legitimate traffic was named a storm %d times", named))
	}
	if r.agents.Failed > 0 {
		problems = append(problems, fmt.Errorf("informers did not sync: %s", report.Failures(r.agents)))
	}
	if r.exporters.Failed > 0 {
		problems = append(problems, fmt.Errorf("exporters did not load: %s", report.Failures(r.exporters)))
	}
	if r.idle.lists.Failed > 0 {
		problems = append(problems, fmt.Errorf("LISTs failed on an idle cluster: %s", report.Failures(r.idle.lists)))
	}
	return errors.Join(problems...)
}
