package review

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	checkInterval = 4 * time.Second
	checkRetry    = time.Second
	checkLifetime = 10 * time.Second
)

var errWebhook = errors.New("it has an authorizer that cannot list its rules, such as a webhook")

// A RulesReviewer asks one apiserver what seawall's own user may do.
type RulesReviewer interface {
	Create(context.Context, *authorizationv1.SelfSubjectRulesReview, metav1.CreateOptions) (*authorizationv1.SelfSubjectRulesReview, error)
}

// A WebhookCheck holds while every upstream has lately shown that it has no webhook
// authorizer. One that has reports its rules as incomplete.
type WebhookCheck struct {
	log      *slog.Logger
	current  atomic.Pointer[upstreamSet]
	reported string
}

// An upstreamSet has its own result, so that an earlier check never covers a new upstream.
type upstreamSet struct {
	upstreams map[string]RulesReviewer
	passed    atomic.Pointer[time.Time]
}

// NewWebhookCheck returns one that does not hold yet.
func NewWebhookCheck(log *slog.Logger, registry prometheus.Registerer) *WebhookCheck {
	c := &WebhookCheck{log: log}
	c.SetUpstreams(nil)
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "seawall_review_node_sharing_active",
		Help: "1 while nodes share reviews, which needs every upstream to be free of webhook authorizers.",
	}, func() float64 {
		if c.holds(0) {
			return 1
		}
		return 0
	})
	return c
}

// SetUpstreams voids the check until all of them, keyed by name, are checked.
func (c *WebhookCheck) SetUpstreams(upstreams map[string]RulesReviewer) {
	c.current.Store(&upstreamSet{upstreams: upstreams})
}

// holds allows the last proof to be older by grace, for stale answers.
func (c *WebhookCheck) holds(grace time.Duration) bool {
	passed := c.current.Load().passed.Load()
	return passed != nil && time.Since(*passed) < checkLifetime+grace
}

// Run probes the upstreams until ctx ends.
func (c *WebhookCheck) Run(ctx context.Context) {
	for {
		sent, r := time.Now(), c.current.Load()
		err := r.probeAll(ctx)
		pause := checkInterval
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			r.passed.Store(&sent)
			c.report(slog.LevelInfo, "nodes share reviews")
		case errors.Is(err, errWebhook):
			r.passed.Store(nil)
			c.report(slog.LevelWarn, "nodes do not share reviews", slog.String("error", err.Error()))
		default:
			pause = checkRetry
			if !c.holds(0) {
				c.report(slog.LevelWarn, "nodes do not share reviews until every upstream is checked", slog.String("error", err.Error()))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (c *WebhookCheck) report(level slog.Level, message string, attributes ...slog.Attr) {
	if message != c.reported {
		c.reported = message
		c.log.LogAttrs(context.Background(), level, message, attributes...)
	}
}

func (r *upstreamSet) probeAll(ctx context.Context) error {
	if len(r.upstreams) == 0 {
		return errors.New("there is no upstream yet")
	}
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	var (
		probes   sync.WaitGroup
		mu       sync.Mutex
		failures []error
	)
	for name, upstream := range r.upstreams {
		probes.Go(func() {
			review, err := upstream.Create(ctx, &authorizationv1.SelfSubjectRulesReview{
				Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceSystem},
			}, metav1.CreateOptions{})
			if err == nil && review.Status.Incomplete {
				err = errWebhook
			}
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
			}
		})
	}
	probes.Wait()
	return errors.Join(failures...)
}
