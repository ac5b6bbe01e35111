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

// nodeListPause keeps the one-node LISTs far below any limit on their rate.
const nodeListPause = 5 * time.Millisecond

// A CopySize is seawall's protobuf copy of some number of pods.
type CopySize struct {
	Pods int
	// Encoded is the apiserver's own LIST of them. Counted is what seawall says that the
	// copy and its gzipped parts take, and Grown what its live memory grew by.
	Encoded, Counted, Grown int64
	// NodeLists are of one node's pods, each with an answer of NodeListBytes.
	NodeLists     load.Summary
	NodeListBytes int64
}

// Sizes measures a copy of the cluster, and then of a larger one. The further pods
// stay, so no other experiment should follow.
func (m *MirrorLab) Sizes(ctx context.Context) (small, large CopySize, err error) {
	if small, err = m.size(ctx); err != nil {
		return small, large, err
	}
	more := (GrowthFactor - 1) * m.Pods
	m.lab.progress.Step(fmt.Sprintf("Seeding %s more pods, on all nodes but the first", report.Count(more)))
	if err := m.lab.cluster.MorePods(ctx, m.Pods, more, m.lab.cluster.Nodes[1:]); err != nil {
		return small, large, err
	}
	m.AllPods += more
	large, err = m.size(ctx)
	return small, large, err
}

func (m *MirrorLab) size(ctx context.Context) (s CopySize, err error) {
	l := m.lab
	s.Pods = m.AllPods
	admin, err := l.directRoute().connect(ctx, []controlplane.Identity{l.cp.Admin})
	if err != nil {
		return s, err
	}
	defer admin.Close()
	if s.Encoded, err = admin[0].ListOnce(ctx, load.List{Path: allPodsPath, Protobuf: true}); err != nil {
		return s, err
	}
	err = l.onRoute(ctx, mirrorPlan, func(via route) error {
		l.progress.Step(fmt.Sprintf("Measuring a copy of %s pods", report.Count(s.Pods)))
		agents, err := m.connectOpeners(ctx, via)
		if err != nil {
			return err
		}
		defer agents.Close()
		if s.Counted, s.Grown, err = l.weighCopy(ctx, via, agents); err != nil {
			return err
		}
		s.NodeLists, s.NodeListBytes, err = m.listOneNode(ctx, agents)
		return err
	})
	return s, err
}

func (l *lab) weighCopy(ctx context.Context, via route, agents load.Fleet) (counted, grown int64, _ error) {
	before, err := metricsOnceCollected(ctx, via.seawall)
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
	after, err := metricsOnceCollected(ctx, via.seawall)
	const live = "seawall_memory_live_bytes"
	return int64(after.Sum("seawall_mirror_copy_bytes", nil) + after.Sum("seawall_mirror_compressed_bytes", nil)),
		int64(after.Sum(live, nil) - before.Sum(live, nil)), err
}

// metricsOnceCollected scrapes until the scrapes' own garbage has brought on a whole
// collection, since live memory is as the last one found it. One may be under way at first.
func metricsOnceCollected(ctx context.Context, seawall *controlplane.Seawall) (controlplane.Metrics, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	const collections = "go_gc_duration_seconds_count"
	metrics, err := seawall.Metrics(ctx)
	for wanted := metrics.Sum(collections, nil) + 2; err == nil && metrics.Sum(collections, nil) < wanted; {
		metrics, err = seawall.Metrics(ctx)
	}
	return metrics, err
}

// listOneNode sends one LIST at a time, for a quarter of the time that a fleet runs.
func (m *MirrorLab) listOneNode(ctx context.Context, agents load.Fleet) (_ load.Summary, bytes int64, err error) {
	list := load.List{Path: allPodsPath + "?resourceVersion=0&" + onNode(m.lab.cluster.Nodes[0]), Protobuf: true}
	var lists load.Recorder
	for i, end := 0, time.Now().Add(m.GrowFor/4); err == nil && time.Now().Before(end); i++ {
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
