package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	agentNamespace = "agents"
	settingsName   = "settings"
	settingsPath   = "/api/v1/namespaces/" + agentNamespace + "/configmaps/" + settingsName

	// siblingInterval is how often each well-behaved pod reads.
	siblingInterval = 200 * time.Millisecond
	loopWorkers     = 8
)

// Fairness has one pod loop on a GET, ignoring Retry-After, while the other pods
// of its service account read the same object and the nodes renew their leases.
// All connect from one address, so only their tokens tell the pods apart.
type Fairness struct {
	Setup
	Pods     int // including the one that loops
	LoopRate int // the most requests a second that it sends
	Duration time.Duration
}

type fairnessResult struct {
	usage
	looper, siblings, leases load.Summary
}

// Run fails unless seawall throttles the looping pod and nobody else suffers.
func (f Fairness) Run(ctx context.Context, out io.Writer) error {
	f.SeawallFlags = append([]string{"--client-qps=200"}, f.SeawallFlags...)
	return f.inLab(ctx, out, "", func(l *lab) error {
		pods, err := l.cluster.Workload(ctx, seed.Workload{
			Namespace: agentNamespace, Name: "agent", Pods: f.Pods,
			Grant: &seed.Grant{Verb: "get", Resource: "configmaps"},
		})
		if err != nil {
			return err
		}
		settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: settingsName}}
		if _, err := l.cp.Client.CoreV1().ConfigMaps(agentNamespace).Create(ctx, settings, metav1.CreateOptions{}); err != nil {
			return err
		}
		runs, err := bothWays(ctx, l, func(via route) (fairnessResult, error) { return f.contend(ctx, l, via, pods) })
		if err != nil {
			return err
		}
		f.print(out, runs)
		if err := runs[1].judge(); err != nil {
			return err
		}
		fmt.Fprintln(out, "Seawall throttled the looping pod, and no other request failed.")
		return nil
	})
}

func (f Fairness) contend(ctx context.Context, l *lab, via route, ids []controlplane.Identity) (fairnessResult, error) {
	l.progress.Step(fmt.Sprintf("One of %s pods loops on a GET, %s, for %s", report.Count(f.Pods), via.name, f.Duration))
	kubelets, heartbeats, err := l.connectKubelets(ctx, via)
	if err != nil {
		return fairnessResult{}, err
	}
	defer kubelets.Close()
	pods, err := load.Connect(ctx, via.Endpoint, ids)
	if err != nil {
		return fairnessResult{}, err
	}
	defer pods.Close()

	var looper, siblings load.Recorder
	read := func(pod *load.Client, into *load.Recorder, due time.Time) {
		into.Measure(ctx, due, func(ctx context.Context) error { return pod.Get(ctx, settingsPath) })
	}
	status := func() string {
		return fmt.Sprintf("failed: looping pod %s; other pods %s; leases %s",
			report.Failures(looper.Summary()), report.Failures(siblings.Summary()), report.Failures(heartbeats.Summary()))
	}
	loop := load.Loop{Workers: loopWorkers, For: f.Duration, MaxPerSecond: f.LoopRate}
	polls := load.Schedule{Clients: len(pods) - 1, Every: siblingInterval, For: f.Duration}
	used, err := l.usageDuring(ctx, via, func() {
		l.progress.During(status,
			func() { loop.Run(ctx, func() { read(pods[0], &looper, time.Now()) }) },
			func() { polls.Run(ctx, func(turn load.Turn) { read(pods[1+turn.Client], &siblings, turn.Due) }) },
			func() { heartbeats.Run(ctx, f.Duration) })
	})
	if err != nil {
		return fairnessResult{}, err
	}
	result := fairnessResult{usage: used, looper: looper.Summary(), siblings: siblings.Summary(), leases: heartbeats.Summary()}
	l.showFailures("GET of the looping pod", result.looper)
	l.showFailures("GET of another pod", result.siblings)
	l.showFailures("lease", result.leases)
	return result, nil
}

func (f Fairness) print(out io.Writer, runs []fairnessResult) {
	table := report.NewTable(direct, throughSeawall)
	row := func(label string, figure func(fairnessResult) string) { report.Compare(table, runs, label, figure) }
	row("Looping pod: GETs served a second", func(r fairnessResult) string {
		return report.Count(int(float64(r.looper.Sent-r.looper.Failed) / f.Duration.Seconds()))
	})
	row("Looping pod: GETs failed", func(r fairnessResult) string { return report.Failures(r.looper) })
	row("Other pods: GETs failed", func(r fairnessResult) string { return report.Failures(r.siblings) })
	row("Other pods: latency, p50 / p99", func(r fairnessResult) string { return report.Latency(r.siblings) })
	row("Node leases failed", func(r fairnessResult) string { return report.Failures(r.leases) })
	row("Node lease latency, p50 / p99", func(r fairnessResult) string { return report.Latency(r.leases) })
	row("CPU time of the apiserver", func(r fairnessResult) string { return formatCPU(r.apiserverCPU) })
	row("CPU time of seawall", func(r fairnessResult) string { return formatCPU(r.seawallCPU) })
	table.Print(out)
}

func (r fairnessResult) judge() error {
	var problems []error
	if r.looper.Failures[load.Throttled].Count == 0 {
		problems = append(problems, errors.New("the looping pod got no 429; does it exceed seawall's --client-qps and --client-burst?"))
	}
	if r.looper.Failed == r.looper.Sent {
		problems = append(problems, errors.New("the looping pod was shut out, not paced"))
	}
	if r.siblings.Failed > 0 {
		problems = append(problems, fmt.Errorf("GETs of the other pods failed: %s", report.Failures(r.siblings)))
	}
	if r.leases.Failed > 0 {
		problems = append(problems, fmt.Errorf("node leases failed: %s", report.Failures(r.leases)))
	}
	return errors.Join(problems...)
}
