package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// reviewsPerScrape is a TokenReview and then, if it succeeded, a SubjectAccessReview.
const reviewsPerScrape = 2

// ColdReviews has every kubelet review one scrape at the same instant, of a
// token that no cache has seen.
type ColdReviews struct{ Setup }

// Measure repeats the burst through seawall and directly.
func (s ColdReviews) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		const routes = 2
		if err := l.seedProbers(ctx); err != nil {
			return nil, err
		}
		unseen, err := l.seedScraper(ctx, routes*r.Rounds)
		if err != nil {
			return nil, err
		}
		c, err := l.againstDirect(ctx, s.burst(unseen))
		if err != nil {
			return nil, err
		}
		return []report.Section{{
			Title: "A burst of cold reviews",
			Method: fmt.Sprintf("%s kubelets each send a TokenReview of a new token at the same instant, and a SubjectAccessReview if it is answered. "+
				"A review fails after %g s, and is not retried. It runs %s, directly and through a cold seawall.",
				report.Count(s.Nodes), load.Timeout.Seconds(), r.Repeats()),
			Table: report.TableOf(
				c.figure(served("Reviews answered, of "+report.Count(reviewsPerScrape*s.Nodes)), report.Yields(0.8)),
				c.figure(leasesFailed, report.NoneEver),
				c.figure(probesFailed, report.NoTarget),
				c.figure(leaseP99, report.NoTarget),
			),
		}}, nil
	})
}

// burst takes the next of the tokens each time that it is sent.
func (s ColdReviews) burst(unseen []controlplane.Identity) disturbance {
	const longest = reviewsPerScrape * load.Timeout
	return disturbance{
		name: "Cold reviews", description: report.Count(s.Nodes) + " kubelets at once",
		// As long as the baseline at least, so that the two p99s compare.
		duration: s.Baseline, overrun: max(0, longest-s.Baseline),
		send: func(ctx context.Context, st *stage) {
			token := unseen[0].Token
			unseen = unseen[1:]
			load.Schedule{Clients: s.Nodes, Every: longest, For: longest, Synchronized: true}.Run(ctx, func(turn load.Turn) {
				admitScraper(ctx, &st.requests, turn.Due, st.kubelets[turn.Client], st.lab.cluster.Nodes[turn.Client], token)
			})
		},
	}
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
