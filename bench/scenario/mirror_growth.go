package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// growthFactor is between the pods of the small cluster and of the large one.
	growthFactor = 10
	// What ten times the pods may cost a narrow read, and a stream beside a LIST.
	mostGrowth, mostStreamCost = 1.5, 1.5
	mostCopyOverhead           = 2
	// changeRate is how many pods change in a second, while events are measured.
	changeRate = 100
)

// A copySize is what a protobuf copy of some number of pods costs seawall.
type copySize struct {
	pods            string // as in "6,007 pods"
	encoded, copied int64
	// The first three are as they are sent, and the last two are also inflated by their client.
	ofNode, byLabel, whole, listed, streamed listCost
	event                                    time.Duration
}

// A listCost is the mean of one kind of LIST.
type listCost struct {
	cpu, took time.Duration
	bytes     int64
}

// growth measures a copy of the cluster, and then of a larger one. The further pods stay.
func (m *mirrorLab) growth(ctx context.Context) ([]report.Section, error) {
	// The node that is listed has all of its pods from the start.
	nodes, existing := m.lab.cluster.Nodes, m.Pods
	grow := func(more int, on []string) error {
		m.lab.step("Seeding %s more pods", report.Count(more))
		existing, m.allPods = existing+more, m.allPods+more
		return m.lab.cluster.MorePods(ctx, existing-more, more, on)
	}
	if err := grow((growthFactor-1)*m.Pods/len(nodes), nodes[:1]); err != nil {
		return nil, err
	}
	small, err := m.size(ctx)
	if err != nil {
		return nil, err
	}
	if err := grow(growthFactor*m.Pods-existing, nodes[1:]); err != nil {
		return nil, err
	}
	m.Pods = existing
	large, err := m.size(ctx)
	if err != nil {
		return nil, err
	}
	grown := func(what string, u report.Unit, of func(copySize) time.Duration, most float64) report.Figure {
		return report.Against("CPU for "+what, u, report.Once(of(large)), report.Once(of(small)), small.pods, report.Costs(most))
	}
	return []report.Section{{
		Title: "The mirror with more pods",
		Method: fmt.Sprintf("A cold seawall opens a protobuf copy of %s, and later one of %s, which the first column is of. "+
			"Agents then ask with `resourceVersion=0` and accept gzip, one LIST at a time, each kind once unmeasured and then for %g s. "+
			"The node and the label have as many pods at both sizes. For events, %d agents watch all pods, of which %d a second change. "+
			"CPU is all that seawall used meanwhile. The last two rows are of a client that inflates the answer, and decodes no objects.",
			small.pods, large.pods, m.ListsFor.Seconds(), Openers, changeRate),
		Table: report.TableOf(
			report.Against("The copy's memory", report.Mebibytes, report.Once(large.copied), report.Once(large.encoded), "encoded", report.Costs(mostCopyOverhead)),
			grown("a LIST of one node's pods", report.Microseconds, func(s copySize) time.Duration { return s.ofNode.cpu }, mostGrowth),
			grown("a LIST by label", report.Microseconds, func(s copySize) time.Duration { return s.byLabel.cpu }, mostGrowth),
			grown("an event to one watcher", report.Microseconds, func(s copySize) time.Duration { return s.event }, mostGrowth),
			grown("a LIST of all pods", report.Milliseconds, func(s copySize) time.Duration { return s.whole.cpu }, float64(large.whole.bytes)/float64(small.whole.bytes)),
			report.Against("A streaming list's bytes", report.Mebibytes, report.Once(large.streamed.bytes), report.Once(large.listed.bytes), "a LIST", report.Costs(mostStreamCost)),
			report.Against("A streaming list's time", report.Milliseconds, report.Once(large.streamed.took), report.Once(large.listed.took), "a LIST", report.Costs(mostStreamCost)),
		),
	}}, nil
}

// encodedSize is that of the apiserver's own LIST of all pods.
func (l *lab) encodedSize(ctx context.Context, protobuf bool) (int64, error) {
	admin, err := load.Connect(ctx, l.cp.Direct(), []controlplane.Identity{l.cp.Admin})
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	return admin[0].ListOnce(ctx, load.List{Path: allPodsPath, Protobuf: protobuf})
}

func (m *mirrorLab) size(ctx context.Context) (s copySize, err error) {
	l := m.lab
	if s.encoded, err = l.encodedSize(ctx, true); err != nil {
		return s, err
	}
	s.pods = report.Count(m.allPods) + " pods"
	return onRoute(ctx, l, mirrorPlan, func(via *route) (copySize, error) {
		l.step("Measuring a copy of %s", s.pods)
		agents, err := via.connect(ctx, l.agents[oneAccount][:Openers]...)
		if err == nil {
			s.event, err = m.eventCost(ctx, via, agents)
		}
		const anyState = allPodsPath + "?resourceVersion=0&"
		for _, kind := range []struct {
			into *listCost
			list load.List
		}{
			{&s.ofNode, load.List{Path: anyState + onNode(l.cluster.Nodes[0])}},
			{&s.byLabel, load.List{Path: anyState + "labelSelector=" + seed.OneAppSelector}},
			{&s.whole, load.List{Path: anyState}},
			{&s.listed, load.List{Path: anyState, Inflate: true}},
			{&s.streamed, load.List{Path: anyState + load.StreamingQuery, Inflate: true, Streaming: true}},
		} {
			if kind.list.Protobuf, kind.list.Gzip = true, true; err == nil {
				*kind.into, err = m.listCost(ctx, via, agents[0], kind.list)
			}
		}
		metrics, metricsErr := via.seawalls[0].Metrics(ctx)
		s.copied = int64(metrics.Sum("seawall_mirror_copy_bytes", controlplane.Labels{"resource": "pods"}))
		return s, errors.Join(err, metricsErr)
	})
}

func (m *mirrorLab) listCost(ctx context.Context, via *route, agent *load.Client, list load.List) (mean listCost, err error) {
	if mean.bytes, err = listFromMemory(ctx, agent, list); err != nil { // which has it compressed
		return mean, err
	}
	var count time.Duration
	start := time.Now()
	cpu, cpuErr := cpuDuring(via.seawalls[0].Meter, func() {
		for ; err == nil && (count == 0 || time.Since(start) < m.ListsFor); count++ {
			_, err = listFromMemory(ctx, agent, list)
		}
	})
	mean.cpu, mean.took = cpu/count, time.Since(start)/count
	return mean, errors.Join(err, cpuErr)
}

func listFromMemory(ctx context.Context, agent *load.Client, list load.List) (bytes int64, _ error) {
	download, err := agent.List(ctx, list)
	if err == nil && !download.Mirrored {
		err = errors.New("it was not answered from memory")
	}
	if err != nil {
		return 0, fmt.Errorf("list %s: %w", list.Path, err)
	}
	return download.Bytes, nil
}

// eventCost opens the copy too.
func (m *mirrorLab) eventCost(ctx context.Context, via *route, agents load.Fleet) (time.Duration, error) {
	l := m.lab
	if err := l.openCopy(ctx, via, agents); err != nil {
		return 0, err
	}
	admin, adminErr := load.Connect(ctx, l.cp.Direct(), []controlplane.Identity{l.cp.Admin})
	present, err := l.presentVersion(ctx)
	if err := errors.Join(adminErr, err); err != nil {
		return 0, err
	}
	defer admin.Close()
	watching := load.StartWatchers(ctx, agents, allPodsPath, present)
	defer watching.Stop()
	awaitBriefly(ctx, load.Timeout, func() bool { return watching.Openings.Summary().Served() >= len(agents) })
	var changes load.Recorder
	cpu, err := cpuDuring(via.seawalls[0].Meter, func() {
		l.changePods(ctx, &changes, admin[0], changeRate, m.ListsFor)
		awaitBriefly(ctx, deliveryGrace, func() bool { return watching.Modifications.Load() >= int64(changes.Summary().Served()*len(agents)) })
	})
	events := watching.Modifications.Load()
	if events == 0 {
		return 0, errors.Join(err, errors.New("no event was delivered"))
	}
	return cpu / time.Duration(events), err
}

// Openers is twice the watchers that open a copy: ten make the demand costly, and ten more a fleet.
const Openers = 40

var openPods = controlplane.Labels{"resource": "pods", "state": "open"}

// openCopy has agents watch until seawall has a protobuf copy of the pods.
func (l *lab) openCopy(ctx context.Context, via *route, openers load.Fleet) error {
	present, err := l.presentVersion(ctx)
	if err != nil {
		return err
	}
	watching := load.StartWatchers(ctx, openers, allPodsPath, present)
	defer watching.Stop()
	var ended bool
	err = await(ctx, func() error {
		metrics, err := via.seawalls[0].Metrics(ctx)
		ended = metrics.Sum("seawall_mirror_copies_ended_total", nil) > 0
		open := metrics.Sum("seawall_mirror_copy_state", openPods) > 0
		if err == nil && !ended && (!open || watching.Openings.Summary().Sent < len(openers)) {
			return errors.New("seawall has no copy of the pods")
		}
		return err
	})
	if ended {
		return fmt.Errorf("seawall could not keep a copy of the pods; it logged:\n%s", via.seawalls[0].Log())
	}
	return err
}
