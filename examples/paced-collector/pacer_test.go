package main

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// A script refuses once for each of waits, and then answers with last.
type script struct {
	waits []time.Duration
	last  codes.Code
}

func (s *script) ShouldRateLimit(ctx context.Context, _ *ratelimitv3.RateLimitRequest, _ ...grpc.CallOption) (*ratelimitv3.RateLimitResponse, error) {
	if len(s.waits) == 0 {
		if s.last == codes.DeadlineExceeded {
			<-ctx.Done()
		}
		return &ratelimitv3.RateLimitResponse{OverallCode: ratelimitv3.RateLimitResponse_OK}, status.Error(s.last, "scripted")
	}
	wait := s.waits[0]
	s.waits = s.waits[1:]
	return &ratelimitv3.RateLimitResponse{
		OverallCode: ratelimitv3.RateLimitResponse_OVER_LIMIT,
		Statuses:    []*ratelimitv3.RateLimitResponse_DescriptorStatus{{DurationUntilReset: durationpb.New(wait)}},
	}, nil
}

func TestPacerWaits(t *testing.T) {
	const fallback, patience = time.Second, time.Minute
	for _, tt := range []struct {
		name    string
		service script
		least   time.Duration
		fails   bool
	}{
		{"allowed", script{}, 0, false},
		{"refused twice", script{waits: []time.Duration{4 * time.Second, 6 * time.Second}}, 10 * time.Second, false},
		{"refused with no time", script{waits: []time.Duration{0}}, fallback, false},
		{"service away", script{last: codes.Unavailable}, fallback, false},
		{"service hangs", script{last: codes.DeadlineExceeded}, askTimeout + fallback, false},
		{"not a spender", script{last: codes.PermissionDenied}, 0, true},
		{"interrupted", script{waits: []time.Duration{time.Hour}}, patience, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				p, start := &pacer{service: &tt.service, fallback: fallback, log: slog.New(slog.DiscardHandler)}, time.Now()
				err := p.wait(ctx)
				if took := time.Since(start); (err != nil) != tt.fails || took < tt.least || took > tt.least*3/2 {
					t.Errorf("error %v after %s, want failure %t after %s plus jitter", err, took, tt.fails, tt.least)
				}
			})
		})
	}
}
