package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const monitoringNamespace = "monitoring"

// Scrapes paces a storm in which every kubelet is scraped once per interval.
type Scrapes struct {
	Setup
	Interval, Duration time.Duration
	Synchronized       bool
}

func (s Scrapes) schedule() load.Schedule {
	return load.Schedule{Clients: s.Nodes, Every: s.Interval, For: s.Duration, Synchronized: s.Synchronized}
}

// ReviewStorm has every kubelet check each scrape with the apiserver: a
// TokenReview of the scraper's token, then a SubjectAccessReview for its own node.
type ReviewStorm struct{ Scrapes }

type stormResult struct {
	usage
	sent, leases load.Summary
}

// Run prints the cost of the storm with and without seawall.
func (s ReviewStorm) Run(ctx context.Context, out io.Writer) error {
	return s.inLab(ctx, out, "", func(l *lab) error {
		scrapers, err := l.seedScraper(ctx, "scraper", 1, nil)
		if err != nil {
			return err
		}
		runs, err := bothWays(ctx, l, func(via route) (stormResult, error) {
			return s.storm(ctx, l, via, scrapers[0].Token)
		})
		if err != nil {
			return err
		}
		printStorm(out, runs)
		return nil
	})
}

// seedScraper returns the tokens of pods that may read the metrics of the named
// nodes, or of all nodes.
func (l *lab) seedScraper(ctx context.Context, name string, pods int, nodes []string) ([]controlplane.Identity, error) {
	return l.cluster.Workload(ctx, seed.Workload{
		Namespace: monitoringNamespace, Name: name, Pods: pods,
		Grant: &seed.Grant{Verb: "get", Resource: "nodes", Subresource: "metrics", Names: nodes},
	})
}

func (s ReviewStorm) storm(ctx context.Context, l *lab, via route, token string) (stormResult, error) {
	l.progress.Step(fmt.Sprintf("Review storm, %s: %s kubelets, each scraped every %s, for %s",
		via.name, report.Count(s.Nodes), s.Interval, s.Duration))
	kubelets, heartbeats, err := l.connectKubelets(ctx, via)
	if err != nil {
		return stormResult{}, err
	}
	defer kubelets.Close()

	var reviews load.Recorder
	status := func() string {
		return fmt.Sprintf("reviews failed: %s; leases failed: %s",
			report.Failures(reviews.Summary()), report.Failures(heartbeats.Summary()))
	}
	scrape := func(turn load.Turn) {
		admitScraper(ctx, &reviews, turn.Due, kubelets[turn.Client], l.cluster.Nodes[turn.Client], token)
	}
	used, err := l.usageDuring(ctx, via, func() {
		l.progress.During(status,
			func() { s.schedule().Run(ctx, scrape) },
			func() { heartbeats.Run(ctx, s.Duration) })
	})
	if err != nil {
		return stormResult{}, err
	}
	result := stormResult{usage: used, sent: reviews.Summary(), leases: heartbeats.Summary()}
	l.showFailures("review", result.sent)
	l.showFailures("lease", result.leases)
	return result, nil
}

// admitScraper counts a refusal as a failure, since the scraper is entitled.
func admitScraper(ctx context.Context, reviews *load.Recorder, due time.Time, kubelet *load.Client, node, token string) {
	var user authenticationv1.UserInfo
	authenticated := reviews.Measure(ctx, due, func(ctx context.Context) error {
		answer, err := kubelet.ReviewToken(ctx, token)
		if err == nil && !answer.Status.Authenticated {
			return fmt.Errorf("the scraper's token was rejected: %s", answer.Status.Error)
		}
		user = answer.Status.User
		return err
	})
	if !authenticated {
		return
	}
	reviews.Measure(ctx, time.Now(), func(ctx context.Context) error {
		answer, err := kubelet.ReviewNodeAccess(ctx, user, node, "metrics")
		if err == nil && !answer.Status.Allowed {
			return errors.New("the scraper was denied")
		}
		return err
	})
}

func printStorm(out io.Writer, runs []stormResult) {
	table := report.NewTable(direct, throughSeawall)
	row := func(label string, figure func(stormResult) string) { report.Compare(table, runs, label, figure) }
	row("Reviews sent", func(r stormResult) string { return report.Count(r.sent.Sent) })
	row("Reviews that reached the apiserver", func(r stormResult) string { return report.Count(r.reviews) })
	row("Reviews failed", func(r stormResult) string { return report.Failures(r.sent) })
	row("Review latency, p50 / p99", func(r stormResult) string { return report.Latency(r.sent) })
	row("Node leases failed", func(r stormResult) string { return report.Failures(r.leases) })
	row("Node lease latency, p50 / p99", func(r stormResult) string { return report.Latency(r.leases) })
	row("CPU time of the apiserver", func(r stormResult) string { return formatCPU(r.apiserverCPU) })
	row("CPU time of seawall", func(r stormResult) string { return formatCPU(r.seawallCPU) })
	table.Print(out)

	before, after := runs[0], runs[1]
	switch {
	case after.sent.Failed > 0:
		fmt.Fprintln(out, "Reviews failed through seawall, so the difference at the apiserver is not all saving.")
	case after.reviews >= before.reviews:
		fmt.Fprintln(out, "Seawall saved the apiserver no reviews.")
	default:
		// Rounded down, so that it never claims more than was measured.
		saved := math.Floor(10000*float64(before.reviews-after.reviews)/float64(before.reviews)) / 100
		fmt.Fprintf(out, "Through seawall, %.2f%% fewer reviews reached the apiserver.\n", saved)
	}
}
