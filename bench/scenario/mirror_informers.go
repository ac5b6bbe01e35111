package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// What the mirror must gain for informers of all pods, and for those of one node's.
const leastAllPodsSpeedup, leastNodePodsSpeedup = 4, 5

// A massStart is an informer on every node loading pods, on one route.
type massStart struct {
	usage
	synced, leases load.Summary
	// took is until the last had synced, or else until the run was cut off.
	took time.Duration
	// differing counts the informers whose pods are not the apiserver's.
	differing int
}

func (m *mirrorLab) informers(ctx context.Context) ([]report.Section, error) {
	return m.startBothWays(ctx, variant{}, leastAllPodsSpeedup, "A mass start through the mirror")
}

func (m *mirrorLab) nodeInformers(ctx context.Context) ([]report.Section, error) {
	return m.startBothWays(ctx, variant{ownNode: true}, leastNodePodsSpeedup, "Every node starts an informer of its own pods")
}

// startBothWays starts them once through the mirror, and then directly.
func (m *mirrorLab) startBothWays(ctx context.Context, v variant, speedup float64, title string) ([]report.Section, error) {
	ours, err := onRoute(ctx, m.lab, mirrorPlan, func(via *route) (massStart, error) { return m.startInformers(ctx, via, v, m.SyncTimeout) })
	if err != nil {
		return nil, err
	}
	cutOff := speedup + 0.5
	limit := min(m.SyncTimeout, time.Duration(cutOff*float64(ours.took)))
	direct, err := onRoute(ctx, m.lab, stockPlan, func(via *route) (massStart, error) { return m.startInformers(ctx, via, v, limit) })
	if err != nil {
		return nil, err
	}
	syncedAfter := pair("All synced after", report.Seconds, ours.took, direct.took, report.AsFast(speedup))
	syncedAfter.OursCutOff, syncedAfter.TheirsCutOff = ours.synced.Failed > 0, direct.synced.Failed > 0
	figures := []report.Figure{syncedAfter}
	if v.ownNode {
		figures = append(figures, report.Alone("Informers that differ from the apiserver, after further changes", report.Plain, ours.differing, report.NoneEver))
	}
	return []report.Section{{
		Title: title,
		Method: fmt.Sprintf("%s client-go informers of %s start together, with protobuf and their default streaming list. %s "+
			"Each decodes every pod and keeps a stub of it. They share the cores with the servers, so their decoding is part of both times. "+
			"%s It runs once through a cold seawall with `--mirror=auto`, and then once directly. "+
			"The direct run is cut off at %g times the first one's time, and either at %g s.",
			report.Count(m.Nodes), v.subject(), m.describeCluster(), m.lab.describeLeases(), cutOff, m.SyncTimeout.Seconds()),
		Table: report.TableOf(append(figures,
			pair("Informers synced, of "+report.Count(ours.synced.Sent), report.Plain, ours.synced.Served(), direct.synced.Served(), report.NoTarget),
			pair("Node leases failed", report.Plain, ours.leases.Failed, direct.leases.Failed, report.NoneEver),
			pair("Node lease p99", report.Milliseconds, ours.leases.P99, direct.leases.P99, report.NoTarget),
			pair("CPU time of the apiserver", report.Seconds, ours.apiserverCPU, direct.apiserverCPU, report.NoTarget),
			pair("CPU time of the load generator", report.Seconds, ours.generatorCPU, direct.generatorCPU, report.NoTarget),
			report.Alone("CPU time of seawall", report.Seconds, ours.seawallCPU, report.NoTarget),
		)...),
	}}, nil
}

func (m *mirrorLab) startInformers(ctx context.Context, via *route, v variant, limit time.Duration) (s massStart, err error) {
	l := m.lab
	heartbeats, err := load.StartHeartbeatsApart(ctx, via.Endpoint, l.cluster.Nodes[:l.renewing()], l.cluster.Kubelets)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, heartbeats.Close()) }()
	agents, err := via.connect(ctx, l.agents[oneAccount]...)
	if err != nil {
		return s, err
	}
	var stubs load.Stubs
	informers, byNode := make([][]load.Informer, len(agents)), map[string]load.Informer{}
	for i, agent := range agents {
		var informer load.Informer
		if node := l.cluster.Nodes[i]; v.ownNode {
			informer = agent.NodePodsInformer(node, 1)
			byNode[node], err = informer, informer.KeepDigests()
		} else {
			informer, err = agent.AllPodsInformer(&stubs, m.allPods)
		}
		if informers[i] = []load.Informer{informer}; err != nil {
			return s, err
		}
	}
	l.step("%s informers of %s start together, %s, for at most %s", report.Count(len(agents)), v.subject(), via.name, report.Duration(limit))
	stop := func() {}
	defer func() { stop() }()
	var synced load.Recorder
	var leasesErr error
	s.usage, err = l.usageDuring(ctx, via.seawalls, func() {
		s.leases, leasesErr = heartbeats.During(func() {
			l.Progress.During(func() string { return "synced: " + report.Count(synced.Summary().Served()) },
				func() { stop = load.SyncTogether(ctx, &synced, limit, informers) })
		})
	})
	s.synced = synced.Summary()
	s.took = min(s.synced.Max, limit)
	l.showFailures("informer", s.synced)
	l.showFailures("node lease", s.leases)
	if short, found := s.synced.Failures[load.Other]; found {
		err = errors.Join(err, errors.New(short.First))
	}
	if err = errors.Join(err, leasesErr); err == nil && v.ownNode && len(via.seawalls) > 0 {
		s.differing, err = m.changeAndCompare(ctx, byNode)
	}
	return s, err
}

func (m *mirrorLab) changeAndCompare(ctx context.Context, byNode map[string]load.Informer) (differing int, _ error) {
	l := m.lab
	l.step("Changing pods, and comparing the informers with the apiserver")
	admin, err := load.Connect(ctx, l.cp.Direct(), []controlplane.Identity{l.cp.Admin})
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	l.changePods(ctx, new(load.Recorder), admin[0], changeRate, m.ListsFor)
	pause(ctx, deliveryGrace)
	return admin[0].Differences(ctx, byNode)
}
