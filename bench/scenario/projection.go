package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// pollPeriod is the longest of any agent. A recording spans four, and a measurement one.
	pollPeriod = 15 * time.Second
	// mostProjectionError is a factor, either way.
	mostProjectionError = 2
)

// An agentKind is a workload whose cost follows the cluster's size in its own way.
type agentKind struct {
	name, account string
	perNode       bool
	every         time.Duration
	path          func(l *lab, turn load.Turn) string
}

var agentKinds = []agentKind{
	{"Each node lists all pods", "all-pods", true, pollPeriod, func(*lab, load.Turn) string { return "/api/v1/pods" }},
	{"Each node lists its own pods", "own-node", true, 2 * time.Second, func(l *lab, turn load.Turn) string {
		return "/api/v1/pods?" + onNode(l.cluster.Nodes[turn.Client])
	}},
	{"One controller gets pods", "controller", false, 10 * time.Millisecond, func(l *lab, turn load.Turn) string { return l.cluster.PodPath(turn.Round % l.Pods) }},
}

// Projection has "seawall report" project from one cluster to a larger one, and then runs that.
type Projection struct {
	Setup
	AtNodes int
}

// A projectionReport is a part of what "seawall report" prints.
type projectionReport struct {
	Storms     []struct{ Workload string }
	Projection struct {
		Workloads []struct {
			Workload string
			CoresAt  float64
			Storm    bool
		}
	}
}

// Measure keeps the pods for each node the same at both sizes.
func (s Projection) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	var small, large projectionReport
	var measured []float64
	larger := s.Setup
	larger.Nodes, larger.Pods = s.AtNodes, s.Pods*s.AtNodes/s.Nodes
	if err := s.withAgents(ctx, r, func(l *lab, agents [][]controlplane.Identity) (err error) {
		small, err = s.record(ctx, l, agents)
		return err
	}); err != nil {
		return nil, err
	}
	if err := larger.withAgents(ctx, r, func(l *lab, agents [][]controlplane.Identity) (err error) {
		if measured, err = l.coresOfEachKind(ctx, agents); err == nil {
			large, err = s.record(ctx, l, agents)
		}
		return err
	}); err != nil {
		return nil, err
	}
	var figures []report.Figure
	var worst float64
	var storms, differing int
	for i, kind := range agentKinds {
		workload, cores, storm := "system:serviceaccount:"+stormNamespace+":"+kind.account, 0.0, false
		for _, w := range small.Projection.Workloads {
			if w.Workload == workload {
				cores, storm = cores+w.CoresAt, storm || w.Storm
			}
		}
		if storm {
			storms++
		}
		if storm != slices.Contains(large.Storms, struct{ Workload string }{workload}) {
			differing++
		}
		worst = max(worst, cores/measured[i], measured[i]/cores)
		figures = append(figures, report.Against(fmt.Sprintf("%s every %s: cores", kind.name, kind.every), report.Plain, report.Once(cores), report.Once(measured[i]), "measured", report.NoTarget))
	}
	return []report.Section{{
		Title: "Projection",
		Method: fmt.Sprintf("Three workloads poll in JSON through a seawall that observes, in a cluster of %d nodes and %d pods of 4 KB, for %g s. `report --at-nodes %d` projects their cores. "+
			"Then, in a cluster of that size with as many pods for each node, each polls alone and directly for %g s, and the apiserver's idle CPU is taken off. "+
			"Last, all three poll through seawall again, which names the storms.", s.Nodes, s.Pods, 4*pollPeriod.Seconds(), s.AtNodes, pollPeriod.Seconds()),
		Table: report.TableOf(append(figures,
			report.Alone("The largest error, as a factor", report.Plain, worst, report.AtMost(mostProjectionError)),
			report.Alone("Storms that were projected", report.Plain, storms, report.NoTarget),
			report.Alone("Verdicts that differ", report.Plain, differing, report.NoneEver),
		)...),
	}}, nil
}

// withAgents gives run the tokens of each of agentKinds.
func (s Setup) withAgents(ctx context.Context, r Run, run func(*lab, [][]controlplane.Identity) error) error {
	return s.inLab(ctx, r, func(l *lab) error {
		err, agents := errors.Join(l.seedPods(ctx), l.cluster.ReadersNamespace(ctx, stormNamespace)), make([][]controlplane.Identity, len(agentKinds))
		for i := 0; err == nil && i < len(agentKinds); i++ {
			w := seed.Workload{Namespace: stormNamespace, Name: agentKinds[i].account, Pods: 1}
			if agentKinds[i].perNode {
				w.Pods = l.Nodes
			}
			agents[i], err = l.cluster.Workload(ctx, w)
		}
		if err != nil {
			return err
		}
		return run(l, agents)
	})
}

func (k agentKind) poll(ctx context.Context, l *lab, fleet load.Fleet, length time.Duration) {
	var sent load.Recorder
	load.Schedule{Clients: len(fleet), Every: k.every, For: length}.Measure(ctx, &sent, pollPeriod, func(ctx context.Context, turn load.Turn) error {
		_, err := fleet[turn.Client].List(ctx, load.List{Path: k.path(l, turn), Gzip: true})
		return err
	})
	l.showFailures(k.account, sent.Summary())
}

// record has all kinds poll through a seawall that observes, and returns its report.
func (s Projection) record(ctx context.Context, l *lab, agents [][]controlplane.Identity) (projectionReport, error) {
	return onRoute(ctx, l, seawallPlanWith("--observe"), func(via *route) (found projectionReport, _ error) {
		kubelets, err := via.connect(ctx, l.cluster.Kubelets...)
		if err != nil {
			return found, err
		}
		// A report takes the present size from the nodes that it has seen.
		if _, err := load.Heartbeats(ctx, kubelets, l.cluster.Nodes); err != nil {
			return found, err
		}
		l.step("All agents poll for %s", 4*pollPeriod)
		var polling sync.WaitGroup
		for i, kind := range agentKinds {
			fleet, connectErr := via.connect(ctx, agents[i]...)
			err = errors.Join(err, connectErr)
			polling.Go(func() { kind.poll(ctx, l, fleet, 4*pollPeriod) })
		}
		polling.Wait()
		seawall := via.seawalls[0]
		printed, reportErr := exec.CommandContext(ctx, seawall.Program(), "report", "--server", seawall.AdminServer(), "-o", "json",
			fmt.Sprint("--at-nodes=", s.AtNodes), fmt.Sprint("--apiserver-cores=", runtime.NumCPU())).Output()
		err = errors.Join(err, reportErr, json.Unmarshal(printed, &found))
		return found, err
	})
}

func (l *lab) coresOfEachKind(ctx context.Context, agents [][]controlplane.Identity) ([]float64, error) {
	return onRoute(ctx, l, stockPlan, func(via *route) (cores []float64, _ error) {
		apiserver := l.cp.APIServers[0].Meter
		idle, err := coresFor(ctx, apiserver, pollPeriod)
		for i, kind := range agentKinds {
			l.step("%s, directly", kind.name)
			fleet, connectErr := via.connect(ctx, agents[i]...)
			cpu, cpuErr := cpuDuring(apiserver, func() { kind.poll(ctx, l, fleet, pollPeriod) })
			cores, err = append(cores, cpu.Seconds()/pollPeriod.Seconds()-idle), errors.Join(err, connectErr, cpuErr)
		}
		return cores, err
	})
}
