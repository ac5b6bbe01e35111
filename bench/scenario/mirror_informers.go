package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// DirectCutOff ends the direct start at this multiple of the mirror's time.
const DirectCutOff = 3.5

// A MassStart is an informer on every node loading all pods, on one route.
type MassStart struct {
	Informers, Synced int
	// Took is until the last had synced, or else until the run was cut off.
	Took                                   time.Duration
	Leases                                 load.Summary
	APIServerCPU, SeawallCPU, GeneratorCPU time.Duration
}

// Finished reports whether all synced.
func (s MassStart) Finished() bool { return s.Synced == s.Informers }

// Informers starts them once through the mirror, and then directly.
func (m *MirrorLab) Informers(ctx context.Context) (mirrored, direct MassStart, err error) {
	if err := m.lab.onRoute(ctx, mirrorPlan, func(via route) (err error) {
		mirrored, err = m.startInformers(ctx, via, m.SyncTimeout)
		return err
	}); err != nil {
		return mirrored, direct, err
	}
	err = m.lab.onRoute(ctx, stockPlan, func(via route) (err error) {
		direct, err = m.startInformers(ctx, via, min(m.SyncTimeout, time.Duration(DirectCutOff*float64(mirrored.Took))))
		return err
	})
	return mirrored, direct, err
}

func (m *MirrorLab) startInformers(ctx context.Context, via route, limit time.Duration) (s MassStart, err error) {
	l := m.lab
	heartbeats, err := load.StartHeartbeatsApart(ctx, via.Endpoint, l.cluster.Nodes, l.cluster.Kubelets)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, heartbeats.Close()) }()
	agents, err := via.connect(ctx, m.agents[oneAccount])
	if err != nil {
		return s, err
	}
	defer agents.Close()
	var stubs load.Stubs
	informers := make([]cache.SharedInformer, len(agents))
	for i, agent := range agents {
		if informers[i], err = agent.AllPodsInformer(&stubs); err != nil {
			return s, err
		}
	}

	l.progress.Step(fmt.Sprintf("%s informers of all pods start together, %s, for at most %s", report.Count(len(agents)), via.name, report.Duration(limit)))
	var synced load.Recorder
	var leasesErr error
	used, err := l.usageDuring(ctx, via, func() {
		s.Leases, leasesErr = heartbeats.During(func() {
			l.progress.During(func() string { return "synced: " + report.Count(synced.Summary().Served()) },
				func() { m.syncAll(ctx, informers, limit, &synced) })
		})
	})
	result := synced.Summary()
	l.showFailures("informer", result)
	l.showFailures("node lease", s.Leases)
	if short, found := result.Failures[load.Other]; found {
		err = errors.Join(err, short.First)
	}
	s.Informers, s.Synced, s.Took = result.Sent, result.Served(), min(result.Max, limit)
	s.APIServerCPU, s.SeawallCPU, s.GeneratorCPU = used.apiserverCPU, used.seawallCPU, used.generatorCPU
	return s, errors.Join(err, leasesErr)
}

// syncAll keeps those that have synced watching until the last has.
func (m *MirrorLab) syncAll(ctx context.Context, informers []cache.SharedInformer, limit time.Duration, synced *load.Recorder) {
	watching, stopWatching := context.WithCancel(ctx)
	var running, starting sync.WaitGroup
	defer running.Wait()
	defer stopWatching()
	start := time.Now()
	for _, informer := range informers {
		running.Go(func() { informer.RunWithContext(watching) })
		starting.Go(func() {
			synced.MeasureWithin(ctx, start, limit, func(ctx context.Context) error {
				select {
				case <-ctx.Done():
					return ctx.Err()
				case <-informer.HasSyncedChecker().Done():
				}
				// A truncated load would sync too.
				if got := len(informer.GetStore().ListKeys()); got != m.AllPods {
					return fmt.Errorf("an informer synced with %d pods, want %d", got, m.AllPods)
				}
				return nil
			})
		})
	}
	starting.Wait()
}
