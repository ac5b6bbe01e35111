package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/bench/standin"
	"seawall.dev/seawall/test/controlplane"
)

const watchesPerConnection = 50

func (r *run) watches(ctx context.Context, l *lab) ([]report.Section, error) {
	connections := r.Watches / watchesPerConnection
	kubelets, err := l.kubelets(connections)
	if err != nil {
		return nil, err
	}
	forwarded, err := inTurns(r.Rounds, everyProxy, func(which int) (float64, error) {
		r.Progress.Step(fmt.Sprintf("  %s watches through %s", report.Count(r.Watches), names[which]))
		c, err := l.start(ctx, which, l.standIn.Endpoint, nil)
		if err != nil {
			return 0, err
		}
		defer c.stop()
		return r.memoryPerWatch(ctx, c, kubelets, standin.WatchPath)
	})
	if err != nil {
		return nil, err
	}
	mirrored, err := r.mirroredWatches(ctx, l, connections)
	if err != nil {
		return nil, err
	}
	return []report.Section{{
		Title: "Idle watches",
		Method: fmt.Sprintf("%s kubelets open %d watches each on the stand-in, through a proxy that was just started, %d times over. "+
			"As many connections of pods then watch one Service each through the mirror, on the real apiserver. "+
			"The figure is all that the proxy's resident memory grew by, connections and garbage included, for each watch.",
			report.Count(connections), watchesPerConnection, r.Rounds),
		Table: report.TableOf(append(againstPeers("Memory for an idle forwarded watch", report.Kibibytes, forwarded, report.AtMost(12<<10), report.NoTarget),
			report.Against("Memory for an idle mirrored watch", report.Kibibytes, mirrored, forwarded[haproxy], "haproxy, forwarded", report.AtMost(8<<10)))...),
	}}, nil
}

func (r *run) memoryPerWatch(ctx context.Context, c *contender, ids []controlplane.Identity, path string) (float64, error) {
	before, err := c.Resident()
	if err != nil {
		return 0, err
	}
	if err := c.add(ctx, c.Endpoint, ids); err != nil {
		return 0, err
	}
	stillOpen, err := c.watch(ctx, r.Watches, path)
	if err != nil {
		return 0, err
	}
	time.Sleep(r.sampleTime())
	after, err := c.Resident()
	return float64(after-before) / float64(r.Watches), errors.Join(err, stillOpen())
}

func (r *run) mirroredWatches(ctx context.Context, l *lab, connections int) (report.Samples, error) {
	pods, err := l.cluster.Workload(ctx, seed.Workload{Namespace: "watchers", Name: "watcher", Pods: podCount, Grant: &seed.Grant{Verb: "watch", Resource: "services"}})
	if err := errors.Join(err, l.cp.GrantMirror(ctx)); err != nil {
		return nil, err
	}
	ids := slices.Repeat(pods, connections/len(pods)+1)[:connections]
	resident, err := inTurns(r.Rounds, []int{seawall}, func(int) (float64, error) {
		r.Progress.Step(fmt.Sprintf("  %s watches through the mirror", report.Count(r.Watches)))
		c, err := l.start(ctx, seawall, l.cp.Direct(), nil, "--mirror=services", "--max-watches-per-client=1000000")
		if err != nil {
			return 0, err
		}
		defer c.stop()
		const encodings = 2
		if err := c.awaitMetric(ctx, "seawall_mirror_copy_state", controlplane.Labels{"state": "open"}, encodings); err != nil {
			return 0, err
		}
		perWatch, err := r.memoryPerWatch(ctx, c, ids, "/api/v1/namespaces/watchers/services?watch=true&resourceVersion=0&timeoutSeconds=540&fieldSelector=metadata.name%3Dabsent")
		if err != nil {
			return 0, err
		}
		return perWatch, c.awaitMetric(ctx, "seawall_mirror_copy_watches", nil, r.Watches)
	})
	return resident[seawall], err
}

func (c *contender) awaitMetric(ctx context.Context, name string, labels controlplane.Labels, want int) error {
	var got float64
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		metrics, err := c.seawall.Metrics(ctx)
		got = metrics.Sum(name, labels)
		return int(got) == want, err
	})
	if err != nil {
		return fmt.Errorf("%s is %g, and not %d: %w", name, got, want, err)
	}
	return nil
}
