package main

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const askTimeout = 5 * time.Second

// A pacer spends one request of a rule's limit for each step.
type pacer struct {
	service  ratelimitv3.RateLimitServiceClient
	rule     string
	fallback time.Duration
	log      *slog.Logger
}

// wait returns nil when the next step may be taken.
func (p *pacer) wait(ctx context.Context) error {
	for {
		answer, err := p.ask(ctx)
		switch code := status.Code(err); {
		case ctx.Err() != nil:
			return ctx.Err()
		case code == codes.PermissionDenied, code == codes.InvalidArgument, code == codes.Unimplemented:
			// No wait mends these, and going on would hide the mistake.
			return fmt.Errorf("spend %s: %w", p.rule, err)
		case err != nil:
			// Stopping would blind the operators in an outage, and full speed would deepen it.
			p.log.Warn("no answer from the rate limit service; going on slowly", "error", err)
			return pause(ctx, p.fallback)
		case answer.GetOverallCode() == ratelimitv3.RateLimitResponse_OK:
			return nil
		}
		// A refusal reserves nothing, so the loop asks again.
		told := p.waitIn(answer)
		p.log.Info("told to wait", "rule", p.rule, "wait", told)
		if err := pause(ctx, told); err != nil {
			return err
		}
	}
}

func (p *pacer) ask(ctx context.Context) (*ratelimitv3.RateLimitResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return p.service.ShouldRateLimit(ctx, &ratelimitv3.RateLimitRequest{
		Domain: "seawall",
		Descriptors: []*descriptorv3.RateLimitDescriptor{
			{Entries: []*descriptorv3.RateLimitDescriptor_Entry{{Key: "rule", Value: p.rule}}},
		},
	})
}

func (p *pacer) waitIn(refusal *ratelimitv3.RateLimitResponse) time.Duration {
	for _, descriptor := range refusal.GetStatuses() {
		if told := descriptor.GetDurationUntilReset().AsDuration(); told > 0 {
			return told
		}
	}
	return p.fallback
}

// pause adds up to half again, so that collectors refused together return apart.
func pause(ctx context.Context, least time.Duration) error {
	select {
	case <-time.After(least + rand.N(least/2+1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
