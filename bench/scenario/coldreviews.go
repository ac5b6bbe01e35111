package scenario

import (
	"context"
	"fmt"
	"io"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// reviewsPerScrape is a TokenReview and then, if it succeeded, a SubjectAccessReview.
const reviewsPerScrape = 2

// ColdReviews has every kubelet review one scrape at the same instant, of a
// token that no cache has seen.
type ColdReviews struct {
	Setup
	Baseline time.Duration
}

type burstResult struct {
	trial
	sent load.Summary
}

// Run fails if a probe failed through seawall.
func (c ColdReviews) Run(ctx context.Context, out io.Writer) error {
	return c.inLab(ctx, out, "", func(l *lab) error {
		who, err := l.seedProbers(ctx)
		if err != nil {
			return err
		}
		plans := []routePlan{stockPlan, seawallPlan, seawallPlanWith(shareNodeReviews)}
		unseen, err := l.seedScraper(ctx, "scraper", len(plans), nil)
		if err != nil {
			return err
		}
		runs, err := onEachRoute(ctx, l, plans, func(via route) (burstResult, error) {
			token := unseen[0].Token
			unseen = unseen[1:]
			return c.burst(ctx, l, via, who, token)
		})
		if err != nil {
			return err
		}
		c.print(out, runs)
		return judgeTrials(runs)
	})
}

// Compare repeats the burst, each time with a new token.
func (c ColdReviews) Compare(ctx context.Context, out io.Writer, rounds int) (runs Routes[LoadRun], err error) {
	err = c.inLab(ctx, out, "", func(l *lab) error {
		who, err := l.seedProbers(ctx)
		if err != nil {
			return err
		}
		unseen, err := l.seedScraper(ctx, "scraper", rounds*len(PlainRouteNames()), nil)
		if err != nil {
			return err
		}
		runs, err = bothWaysInRounds(ctx, l, rounds, func(via route) (LoadRun, error) {
			result, err := c.burst(ctx, l, via, who, unseen[0].Token)
			if err != nil {
				return LoadRun{}, err
			}
			unseen = unseen[1:]
			run := result.loadRun(result.sent)
			run.Offered = reviewsPerScrape * c.Nodes
			return run, nil
		})
		return err
	})
	return runs, err
}

func (c ColdReviews) burst(ctx context.Context, l *lab, via route, who probers, token string) (burstResult, error) {
	limit := max(c.Baseline, reviewsPerScrape*load.Timeout)
	probes, err := l.connectProbes(ctx, via, who, c.Baseline+limit)
	if err != nil {
		return burstResult{}, err
	}
	defer probes.close()

	var reviews load.Recorder
	once := load.Schedule{Clients: c.Nodes, Every: limit, For: limit, Synchronized: true}
	t, err := l.runTrial(ctx, via, probes, c.Baseline, disturbance{
		title: fmt.Sprintf("Cold reviews, %s: %s kubelets at once", via.name, report.Count(c.Nodes)),
		limit: limit,
		run: func() {
			// As long as the baseline at least, so that the two p99s compare.
			end := time.Now().Add(c.Baseline)
			once.Run(ctx, func(turn load.Turn) {
				admitScraper(ctx, &reviews, turn.Due, probes.kubelets[turn.Client], l.cluster.Nodes[turn.Client], token)
			})
			pause(ctx, time.Until(end))
		},
		status: func() string { return "reviews failed: " + report.Failures(reviews.Summary()) },
	})
	result := burstResult{trial: t, sent: reviews.Summary()}
	l.showFailures("review", result.sent)
	return result, err
}

func (c ColdReviews) print(out io.Writer, runs []burstResult) {
	trialTable(runs, func(row func(string, func(burstResult) string)) {
		row("Reviews answered", func(r burstResult) string {
			return report.Share(r.sent.Sent-r.sent.Failed, reviewsPerScrape*c.Nodes)
		})
		row("Reviews failed, of those sent", func(r burstResult) string { return report.Failures(r.sent) })
		row("Review latency, p50 / p99", func(r burstResult) string { return report.Latency(r.sent) })
		row("Reviews that reached the apiserver", func(r burstResult) string { return report.Count(r.reviews) })
		row("Storms named", burstResult.formatStormsStarted)
	}).Print(out)
}
