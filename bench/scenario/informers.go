package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

const networkNamespace = "network"

// Informers looks for false alarms. An agent on every node, all of one service
// account, starts real informers at the same instant as the usual exporters
// load the cluster.
type Informers struct {
	Setup
	Services    int
	SyncTimeout time.Duration
}

// A trial's requests are the pairs of informers.
var (
	allSyncedAfter  = quantity{"All synced after", report.Seconds, func(t *trial) float64 { return float64(t.requests.Summary().Max) }}
	pairsNotSynced  = quantity{"Pairs that did not sync", report.Plain, func(t *trial) float64 { return float64(t.requests.Summary().Failed) }}
	exportersFailed = quantity{"Exporters' collections that did not load", report.Plain, func(t *trial) float64 { return float64(t.exporterErrors) }}
)

// Measure repeats the start through seawall and directly.
func (s Informers) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		ids, err := s.seed(ctx, l)
		if err != nil {
			return nil, err
		}
		c, err := l.againstDirect(ctx, s.startTogether(ids))
		if err != nil {
			return nil, err
		}
		return []report.Section{{
			Title: "A mass start of informers",
			Method: fmt.Sprintf("%s pairs of client-go informers start together, for %s Services and their own node's pods, while exporters load the cluster. "+
				"It runs %s, directly and through a cold seawall.", report.Count(s.Nodes), report.Count(s.Services), r.Repeats()),
			Table: report.TableOf(
				c.figure(allSyncedAfter, report.Costs(1.2)),
				c.figure(pairsNotSynced, report.NoneEver),
				c.figure(exportersFailed, report.NoTarget),
				c.figure(leasesFailed, report.NoneEver),
				c.figure(probesFailed, report.NoTarget),
				c.figure(leaseP99, report.NoTarget),
				c.alone(stormsNamed, report.NoneEver),
			),
		}}, nil
	})
}

// seed returns the agents, followed by the exporters.
func (s Informers) seed(ctx context.Context, l *lab) ([]controlplane.Identity, error) {
	if err := errors.Join(l.seedProbers(ctx), l.seedPods(ctx)); err != nil {
		return nil, err
	}
	l.step("Seeding %s Services", report.Count(s.Services))
	if err := l.cluster.Services(ctx, s.Services); err != nil {
		return nil, err
	}
	agents, agentsErr := l.seedReaders(ctx, networkNamespace, "agent", s.Nodes)
	exporters, exportersErr := l.seedExporters(ctx)
	return slices.Concat(agents, exporters), errors.Join(agentsErr, exportersErr)
}

func (s Informers) startTogether(ids []controlplane.Identity) disturbance {
	var (
		clients load.Fleet
		// Informers go on watching after they have synced, until the run is over.
		stopWatching = func() {}
	)
	return disturbance{
		name:        "A mass start",
		description: fmt.Sprintf("%s pairs of informers and %d exporters", report.Count(s.Nodes), len(exporters)),
		// As long as the baseline at least, so that the two p99s compare.
		duration: s.Baseline, overrun: max(0, s.SyncTimeout-s.Baseline),
		prepare: func(ctx context.Context, st *stage) (err error) {
			clients, err = st.via.connect(ctx, ids...)
			return err
		},
		send: func(ctx context.Context, st *stage) {
			var starting sync.WaitGroup
			defer starting.Wait()
			starting.Go(func() {
				loaded := startExporters(ctx, clients[s.Nodes:], s.SyncTimeout)
				st.exporterErrors = loaded.Failed
				st.lab.showFailures("exporter", loaded)
			})
			pairs := make([][]load.Informer, s.Nodes)
			for i, node := range st.lab.cluster.Nodes {
				// The agent's own pod is on its node too.
				pairs[i] = []load.Informer{clients[i].ServicesInformer(s.Services), clients[i].NodePodsInformer(node, s.Pods/s.Nodes+1)}
			}
			stopWatching = load.SyncTogether(ctx, &st.requests, s.SyncTimeout, pairs)
		},
		finish: func(context.Context, *stage) error {
			stopWatching()
			return nil
		},
	}
}
