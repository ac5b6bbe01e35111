package scenario

import (
	"context"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// usage is what the servers spent, by their own metrics.
type usage struct {
	// reviews counts every review the apiserver saw, seawall's own included.
	reviews                  int
	apiserverCPU, seawallCPU time.Duration
}

// usageDuring returns what work added.
func (l *lab) usageDuring(ctx context.Context, via route, work func()) (usage, error) {
	before, err := l.usageSoFar(ctx, via)
	if err != nil {
		return usage{}, err
	}
	work()
	after, err := l.usageSoFar(ctx, via)
	if err != nil {
		return usage{}, err
	}
	return usage{
		reviews:      after.reviews - before.reviews,
		apiserverCPU: after.apiserverCPU - before.apiserverCPU,
		seawallCPU:   after.seawallCPU - before.seawallCPU,
	}, nil
}

func (l *lab) usageSoFar(ctx context.Context, via route) (usage, error) {
	metrics, err := l.cp.APIServers[0].Metrics(ctx)
	if err != nil {
		return usage{}, err
	}
	u := usage{apiserverCPU: cpuTime(metrics)}
	// These groups hold nothing but the kinds of review.
	for _, group := range []string{"authentication.k8s.io", "authorization.k8s.io"} {
		u.reviews += int(metrics.Sum("apiserver_request_total", controlplane.Labels{"group": group}))
	}
	for _, seawall := range via.seawalls() {
		if metrics, err = seawall.Metrics(ctx); err != nil {
			return usage{}, err
		}
		u.seawallCPU += cpuTime(metrics)
	}
	return u, nil
}

func cpuTime(metrics controlplane.Metrics) time.Duration {
	return time.Duration(metrics.Sum("process_cpu_seconds_total", nil) * float64(time.Second))
}

// formatCPU shows a dash for a server that did not run or does not report it.
func formatCPU(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return report.Duration(d)
}
