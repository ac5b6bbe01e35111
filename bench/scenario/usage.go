package scenario

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

const (
	cpuMetric      = "process_cpu_seconds_total"
	requestsMetric = "apiserver_request_total"
)

// usage is what the load generator spent, and the servers by their own metrics.
type usage struct {
	// reviews counts every review the apiserver saw, seawall's own included.
	reviews                                         int
	apiserverCPU, etcdCPU, seawallCPU, generatorCPU time.Duration
	elapsed                                         time.Duration
}

// usageDuring returns what work added, at the control plane and at the seawalls.
func (l *lab) usageDuring(ctx context.Context, seawalls []*controlplane.Seawall, work func()) (usage, error) {
	before, err := l.usageSoFar(ctx, seawalls)
	if err != nil {
		return usage{}, err
	}
	start, startCPU := time.Now(), ownCPUTime()
	work()
	elapsed, generatorCPU := time.Since(start), ownCPUTime()-startCPU
	after, err := l.usageSoFar(ctx, seawalls)
	if err != nil {
		return usage{}, err
	}
	return usage{
		reviews:      after.reviews - before.reviews,
		apiserverCPU: after.apiserverCPU - before.apiserverCPU,
		seawallCPU:   after.seawallCPU - before.seawallCPU,
		etcdCPU:      after.etcdCPU - before.etcdCPU,
		generatorCPU: generatorCPU,
		elapsed:      elapsed,
	}, nil
}

func (l *lab) usageSoFar(ctx context.Context, seawalls []*controlplane.Seawall) (usage, error) {
	metrics, err := l.cp.APIServers[0].Metrics(ctx, cpuMetric, requestsMetric)
	if err != nil {
		return usage{}, err
	}
	u := usage{apiserverCPU: cpuTime(metrics)}
	// These groups hold nothing but the kinds of review.
	for _, group := range []string{"authentication.k8s.io", "authorization.k8s.io"} {
		u.reviews += int(metrics.Sum(requestsMetric, controlplane.Labels{"group": group}))
	}
	if metrics, err = l.cp.EtcdMetrics(ctx, cpuMetric); err != nil {
		return usage{}, err
	}
	u.etcdCPU = cpuTime(metrics)
	for _, seawall := range seawalls {
		if metrics, err = seawall.Metrics(ctx); err != nil {
			return usage{}, err
		}
		u.seawallCPU += cpuTime(metrics)
	}
	return u, nil
}

func cpuTime(metrics controlplane.Metrics) time.Duration {
	return time.Duration(metrics.Sum(cpuMetric, nil) * float64(time.Second))
}

func ownCPUTime() time.Duration {
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // fails only for a bad argument
	return time.Duration(own.Utime.Nano() + own.Stime.Nano())
}

// cores is how many the CPU time kept busy, on average.
func (u usage) cores(cpu time.Duration) float64 { return cpu.Seconds() / u.elapsed.Seconds() }

// formatCPU shows a dash for a server that did not run or does not report it.
func (u usage) formatCPU(cpu time.Duration) string {
	if cpu == 0 {
		return "-"
	}
	return fmt.Sprintf("%s (%.2f cores)", report.Duration(cpu), u.cores(cpu))
}

// coresFor is how many a server keeps busy from now on. It asks the kernel, because
// scrapes would add to what it measures.
func coresFor(ctx context.Context, server controlplane.Meter, length time.Duration) (float64, error) {
	start := time.Now()
	cpu, err := cpuDuring(server, func() { pause(ctx, length) })
	return float64(cpu) / float64(time.Since(start)), err
}

func cpuDuring(server controlplane.Meter, work func()) (time.Duration, error) {
	before, beforeErr := server.CPUTime()
	work()
	after, afterErr := server.CPUTime()
	return after - before, errors.Join(beforeErr, afterErr)
}
