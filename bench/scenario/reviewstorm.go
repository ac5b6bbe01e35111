package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// ReviewStorm has every kubelet check each scrape with the apiserver: a
// TokenReview of the scraper's token, then a SubjectAccessReview for its own node.
type ReviewStorm struct {
	Setup
	Interval, Duration time.Duration
	Synchronized       bool
}

type reviewsRun struct {
	usage
	sent, leases load.Summary
}

// Measure sends the storm once directly, and once through seawall.
func (s ReviewStorm) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		scraper, err := l.seedScraper(ctx, 1)
		if err != nil {
			return nil, err
		}
		plans := []routePlan{stockPlan, seawallPlanWith(shareNodeReviews)}
		runs, err := inRounds(ctx, l, plans, 1, func(via *route) (reviewsRun, error) { return s.storm(ctx, l, via, scraper[0].Token) })
		if err != nil {
			return nil, err
		}
		table := report.NewTable(plans[0].name, plans[1].name)
		row := func(label string, cell func(reviewsRun) string) {
			report.Compare(table, slices.Concat(runs...), label, cell)
		}
		row("Reviews sent", func(r reviewsRun) string { return report.Count(r.sent.Sent) })
		row("Reviews that reached the apiserver", func(r reviewsRun) string { return report.Count(r.reviews) })
		row("Reviews failed", func(r reviewsRun) string { return report.Failures(r.sent) })
		row("Review latency, p50 / p99", func(r reviewsRun) string { return report.Latency(r.sent) })
		row("Node leases failed", func(r reviewsRun) string { return report.Failures(r.leases) })
		row("Node lease latency, p50 / p99", func(r reviewsRun) string { return report.Latency(r.leases) })
		row("CPU time of the apiserver", func(r reviewsRun) string { return r.formatCPU(r.apiserverCPU) })
		row("CPU time of seawall", func(r reviewsRun) string { return r.formatCPU(r.seawallCPU) })
		method := fmt.Sprintf("For %g s, %s kubelets each review a scrape every %g s, and renew their leases.", s.Duration.Seconds(), report.Count(s.Nodes), s.Interval.Seconds())
		return []report.Section{{Title: "Review storm", Method: method, Table: table}}, nil
	})
}

func (s ReviewStorm) storm(ctx context.Context, l *lab, via *route, token string) (reviewsRun, error) {
	l.step("Review storm, %s, for %s", via.name, s.Duration)
	kubelets, heartbeats, err := l.connectKubelets(ctx, via)
	if err != nil {
		return reviewsRun{}, err
	}
	var reviews, leases load.Recorder
	schedule := load.Schedule{Clients: s.Nodes, Every: s.Interval, For: s.Duration, Synchronized: s.Synchronized}
	scrape := func(turn load.Turn) {
		admitScraper(ctx, &reviews, turn.Due, kubelets[turn.Client], l.cluster.Nodes[turn.Client], token)
	}
	used, err := l.usageDuring(ctx, via.seawalls, func() {
		l.Progress.During(func() string { return "reviews failed: " + report.Failures(reviews.Summary()) },
			func() { schedule.Run(ctx, scrape) },
			func() { heartbeats.Run(ctx, &leases, s.Duration, nil) })
	})
	l.showFailures("review", reviews.Summary())
	l.showFailures("lease", leases.Summary())
	return reviewsRun{used, reviews.Summary(), leases.Summary()}, err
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
