package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

const (
	leastStartSpeedup = 3
	// directCutOff ends the direct start at this multiple of the mirror's time.
	directCutOff = 3.5
)

// A massStart is an informer on every node loading all pods, on one route.
type massStart struct {
	usage
	synced, leases load.Summary
	// took is until the last had synced, or else until the run was cut off.
	took time.Duration
}

// informers starts them once through the mirror, and then directly.
func (m *mirrorLab) informers(ctx context.Context) ([]report.Section, error) {
	ours, err := onRoute(ctx, m.lab, mirrorPlan, func(via *route) (massStart, error) { return m.startInformers(ctx, via, m.SyncTimeout) })
	if err != nil {
		return nil, err
	}
	limit := min(m.SyncTimeout, time.Duration(directCutOff*float64(ours.took)))
	direct, err := onRoute(ctx, m.lab, stockPlan, func(via *route) (massStart, error) { return m.startInformers(ctx, via, limit) })
	if err != nil {
		return nil, err
	}
	syncedAfter := pair("All synced after", report.Seconds, ours.took, direct.took, report.AsFast(leastStartSpeedup))
	syncedAfter.OursCutOff, syncedAfter.TheirsCutOff = ours.synced.Failed > 0, direct.synced.Failed > 0
	return []report.Section{{
		Title: "A mass start through the mirror",
		Method: fmt.Sprintf("%s client-go informers of all pods start together, with protobuf and their default streaming list. %s "+
			"Each decodes every pod and keeps a stub of it. They share the cores with the servers, so their decoding is part of both times. "+
			"Another process renews the node leases. It runs once through a cold seawall with `--mirror=auto`, and then once directly. "+
			"The direct run is cut off at %g times the first one's time, and either at %g s.",
			report.Count(m.Nodes), m.describeCluster(), directCutOff, m.SyncTimeout.Seconds()),
		Table: report.TableOf(
			syncedAfter,
			pair("Informers synced, of "+report.Count(ours.synced.Sent), report.Plain, ours.synced.Served(), direct.synced.Served(), report.NoTarget),
			pair("Node leases failed", report.Plain, ours.leases.Failed, direct.leases.Failed, report.NoneEver),
			pair("Node lease p99", report.Milliseconds, ours.leases.P99, direct.leases.P99, report.NoTarget),
			pair("CPU time of the apiserver", report.Seconds, ours.apiserverCPU, direct.apiserverCPU, report.NoTarget),
			pair("CPU time of the load generator", report.Seconds, ours.generatorCPU, direct.generatorCPU, report.NoTarget),
			report.Alone("CPU time of seawall", report.Seconds, ours.seawallCPU, report.NoTarget),
		),
	}}, nil
}

func (m *mirrorLab) startInformers(ctx context.Context, via *route, limit time.Duration) (s massStart, err error) {
	l := m.lab
	heartbeats, err := load.StartHeartbeatsApart(ctx, via.Endpoint, l.cluster.Nodes, l.cluster.Kubelets)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, heartbeats.Close()) }()
	agents, err := via.connect(ctx, l.agents[oneAccount]...)
	if err != nil {
		return s, err
	}
	var stubs load.Stubs
	informers := make([][]load.Informer, len(agents))
	for i, agent := range agents {
		informer, err := agent.AllPodsInformer(&stubs, m.allPods)
		if err != nil {
			return s, err
		}
		informers[i] = []load.Informer{informer}
	}

	l.step("%s informers of all pods start together, %s, for at most %s", report.Count(len(agents)), via.name, report.Duration(limit))
	var synced load.Recorder
	var leasesErr error
	s.usage, err = l.usageDuring(ctx, via.seawalls, func() {
		s.leases, leasesErr = heartbeats.During(func() {
			l.Progress.During(func() string { return "synced: " + report.Count(synced.Summary().Served()) },
				func() {
					stop := load.SyncTogether(ctx, &synced, limit, informers)
					stop()
				})
		})
	})
	s.synced = synced.Summary()
	s.took = min(s.synced.Max, limit)
	l.showFailures("informer", s.synced)
	l.showFailures("node lease", s.leases)
	if short, found := s.synced.Failures[load.Other]; found {
		err = errors.Join(err, errors.New(short.First))
	}
	return s, errors.Join(err, leasesErr)
}
