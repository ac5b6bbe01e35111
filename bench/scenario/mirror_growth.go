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

const (
	// growthFactor is between the pods of the small cluster and of the large one.
	growthFactor     = 10
	mostCopyOverhead = 2
	// mostNodeListSlowdown is what ten times the pods may cost a LIST of one node's.
	mostNodeListSlowdown = 1.25
	// nodeListPause keeps the one-node LISTs far below any limit on their rate.
	nodeListPause = 5 * time.Millisecond
)

// A copySize is seawall's protobuf copy of some number of pods.
type copySize struct {
	pods string // as in "6,007 pods"
	// encoded is the apiserver's own LIST of them. counted is what seawall says that the
	// copy and its gzipped parts take, and grown what its live memory grew by.
	encoded, counted, grown int64
	// nodeLists are of one node's pods, each with an answer of nodeListBytes.
	nodeLists     load.Summary
	nodeListBytes int64
}

// growth measures a copy of the cluster, and then of a larger one. The further pods
// stay, so no other experiment should follow.
func (m *mirrorLab) growth(ctx context.Context) ([]report.Section, error) {
	small, err := m.size(ctx)
	if err != nil {
		return nil, err
	}
	more := (growthFactor - 1) * m.Pods
	m.lab.step("Seeding %s more pods, on all nodes but the first", report.Count(more))
	if err := m.lab.cluster.MorePods(ctx, m.Pods, more, m.lab.cluster.Nodes[1:]); err != nil {
		return nil, err
	}
	m.allPods += more
	large, err := m.size(ctx)
	if err != nil {
		return nil, err
	}
	var figures []report.Figure
	for _, s := range []copySize{small, large} {
		figures = append(figures,
			report.Against("A copy of "+s.pods, report.Mebibytes, report.Once(s.counted), report.Once(s.encoded), "encoded", report.Costs(mostCopyOverhead)),
			report.Against("Growth of live memory, "+s.pods, report.Mebibytes, report.Once(s.grown), report.Once(s.encoded), "encoded", report.NoTarget))
	}
	return []report.Section{{
		Title: "The mirror with more pods",
		Method: fmt.Sprintf("A cold seawall opens a protobuf copy and serves all of it once with gzip. The copy's memory is `seawall_mirror_copy_bytes` plus "+
			"`seawall_mirror_compressed_bytes`, and its encoded size that of the apiserver's own LIST. No pod changes, so its ring of events is empty. "+
			"As a check, `seawall_memory_live_bytes` is read after a garbage collection before and after. Then agents list one node's pods with `resourceVersion=0`, "+
			"which waits for no proof, one LIST at a time. It runs once with %s (%s LISTs), and once after the other nodes have gained pods (%s LISTs).",
			small.pods, report.Count(small.nodeLists.Sent), report.Count(large.nodeLists.Sent)),
		Table: report.TableOf(append(figures,
			report.Against("A one-node LIST's median, "+large.pods, report.Microseconds,
				report.Once(large.nodeLists.P50), report.Once(small.nodeLists.P50), small.pods, report.Costs(mostNodeListSlowdown)),
			report.Against("Its answer", report.Kibibytes, report.Once(large.nodeListBytes), report.Once(small.nodeListBytes), small.pods, report.NoTarget))...),
	}}, nil
}

func (m *mirrorLab) size(ctx context.Context) (copySize, error) {
	l, s := m.lab, copySize{pods: report.Count(m.allPods) + " pods"}
	admin, err := load.Connect(ctx, l.cp.Direct(), []controlplane.Identity{l.cp.Admin})
	if err != nil {
		return s, err
	}
	defer admin.Close()
	if s.encoded, err = admin[0].ListOnce(ctx, load.List{Path: allPodsPath, Protobuf: true}); err != nil {
		return s, err
	}
	return onRoute(ctx, l, mirrorPlan, func(via *route) (copySize, error) {
		l.step("Measuring a copy of %s", s.pods)
		agents, err := via.connect(ctx, l.agents[separateAccounts][:Openers]...)
		if err != nil {
			return s, err
		}
		if s.counted, s.grown, err = l.weighCopy(ctx, via, agents); err != nil {
			return s, err
		}
		s.nodeLists, s.nodeListBytes, err = m.listOneNode(ctx, agents)
		return s, err
	})
}

func (l *lab) weighCopy(ctx context.Context, via *route, agents load.Fleet) (counted, grown int64, _ error) {
	before, err := metricsOnceCollected(ctx, via.seawalls[0])
	if err != nil {
		return 0, 0, err
	}
	if err := l.openCopy(ctx, via, agents); err != nil {
		return 0, 0, err
	}
	if _, err := listFromMemory(ctx, agents[0], load.List{Path: allPodsPath + "?resourceVersion=0", Protobuf: true, Gzip: true}); err != nil {
		return 0, 0, err
	}
	// The gzipped parts may be freed while the collections are awaited, so both figures are of the last scrape.
	after, err := metricsOnceCollected(ctx, via.seawalls[0])
	const live = "seawall_memory_live_bytes"
	return int64(after.Sum("seawall_mirror_copy_bytes", nil) + after.Sum("seawall_mirror_compressed_bytes", nil)),
		int64(after.Sum(live, nil) - before.Sum(live, nil)), err
}

// metricsOnceCollected scrapes until the scrapes' own garbage has brought on a whole
// collection, since live memory is as the last one found it. One may be under way at first.
func metricsOnceCollected(ctx context.Context, seawall *controlplane.Seawall) (controlplane.Metrics, error) {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	const collections = "go_gc_duration_seconds_count"
	metrics, err := seawall.Metrics(ctx)
	for wanted := metrics.Sum(collections, nil) + 2; err == nil && metrics.Sum(collections, nil) < wanted; {
		metrics, err = seawall.Metrics(ctx)
	}
	return metrics, err
}

// listOneNode sends one LIST at a time, and returns the size of the last answer.
func (m *mirrorLab) listOneNode(ctx context.Context, agents load.Fleet) (_ load.Summary, bytes int64, err error) {
	list := load.List{Path: allPodsPath + "?resourceVersion=0&" + onNode(m.lab.cluster.Nodes[0]), Protobuf: true}
	var lists load.Recorder
	for i, end := 0, time.Now().Add(m.NodeListsFor); err == nil && time.Now().Before(end); i++ {
		lists.Measure(ctx, time.Now(), func(ctx context.Context) error {
			bytes, err = listFromMemory(ctx, agents[i%len(agents)], list)
			return err
		})
		pause(ctx, nodeListPause)
	}
	return lists.Summary(), bytes, err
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

// Openers is twice the watchers that open a copy: ten make the demand costly, and ten more a fleet.
const Openers = 40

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
		open := metrics.Sum("seawall_mirror_copy_state", controlplane.Labels{"resource": "pods", "state": "open"}) > 0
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
