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
	gateInterval = 4 * time.Second
	gateRetry    = time.Second
	gateLifetime = 10 * time.Second
)

var errWebhook = errors.New("it has an authorizer that cannot list its rules, such as a webhook")

// A RulesReviewer asks one apiserver what seawall's own user may do.
type RulesReviewer interface {
	Create(context.Context, *authorizationv1.SelfSubjectRulesReview, metav1.CreateOptions) (*authorizationv1.SelfSubjectRulesReview, error)
}

// A Gate is open while every upstream has lately shown that it has no webhook
// authorizer. One that has reports its rules as incomplete.
type Gate struct {
	log      *slog.Logger
	current  atomic.Pointer[roster]
	reported string
}

// A roster has its own proof, so a new upstream is never covered by an old one.
type roster struct {
	upstreams map[string]RulesReviewer
	passed    atomic.Pointer[time.Time]
}

// NewGate returns a closed gate.
func NewGate(log *slog.Logger, registry prometheus.Registerer) *Gate {
	g := &Gate{log: log}
	g.SetUpstreams(nil)
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "seawall_review_node_sharing_active",
		Help: "1 while nodes share reviews, which needs every upstream to be free of webhook authorizers.",
	}, func() float64 {
		if g.open(0) {
			return 1
		}
		return 0
	})
	return g
}

// SetUpstreams closes the gate until all of them, keyed by name, are checked.
func (g *Gate) SetUpstreams(upstreams map[string]RulesReviewer) {
	g.current.Store(&roster{upstreams: upstreams})
}

// open allows the last proof to be older by grace, for stale answers.
func (g *Gate) open(grace time.Duration) bool {
	passed := g.current.Load().passed.Load()
	return passed != nil && time.Since(*passed) < gateLifetime+grace
}

// Run probes the upstreams until ctx ends.
func (g *Gate) Run(ctx context.Context) {
	for {
		sent, r := time.Now(), g.current.Load()
		err := r.probeAll(ctx)
		pause := gateInterval
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			r.passed.Store(&sent)
			g.report(slog.LevelInfo, "nodes share reviews")
		case errors.Is(err, errWebhook):
			r.passed.Store(nil)
			g.report(slog.LevelWarn, "nodes do not share reviews", slog.String("error", err.Error()))
		default:
			pause = gateRetry
			if !g.open(0) {
				g.report(slog.LevelWarn, "nodes do not share reviews until every upstream is checked", slog.String("error", err.Error()))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (g *Gate) report(level slog.Level, message string, attributes ...slog.Attr) {
	if message != g.reported {
		g.reported = message
		g.log.LogAttrs(context.Background(), level, message, attributes...)
	}
}

func (r *roster) probeAll(ctx context.Context) error {
	if len(r.upstreams) == 0 {
		return errors.New("there is no upstream yet")
	}
	ctx, cancel := context.WithTimeout(ctx, gateInterval)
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
