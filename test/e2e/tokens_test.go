package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

const tokenLookups = "seawall_identity_token_lookups_total"

func TestOneTokenIsLookedUpOnce(t *testing.T) {
	token := newAccount(t, shared).newPodToken(t)
	before := upstreamReviews(t)
	var clients sync.WaitGroup
	for n := range 8 {
		c := connect(t, sharedSeawall.Endpoint, token.From(controlplane.SourceAddress(n)))
		clients.Go(func() {
			for range 5 {
				if got, err := c.try(t.Context(), whoAmI); err != nil || got.code != http.StatusCreated {
					t.Errorf("got %s, %v; want 201", got, err)
				}
			}
		})
	}
	clients.Wait()
	if reviews := upstreamReviews(t) - before; reviews != 1 {
		t.Errorf("40 requests with one token caused %d reviews, want 1", reviews)
	}
}

func TestTokenIsForgottenAfterA401(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	workload := newAccount(t, shared)
	c := connect(t, s.Endpoint, workload.newToken(t))
	c.expect(t, http.StatusCreated, whoAmI)

	workload.delete(t)
	c.waitFor(t, http.StatusUnauthorized, whoAmI)
	if lookups := metric(t, s, tokenLookups, nil); lookups != 1 {
		t.Fatalf("%d lookups up to the apiserver's 401, want 1", lookups)
	}
	c.expect(t, http.StatusUnauthorized, whoAmI)
	if lookups := metric(t, s, tokenLookups, labels{"result": "rejected"}); lookups != 1 {
		t.Errorf("%d lookups after the 401, want 1", lookups)
	}
}

func TestFloodOfBadTokensSparesGoodOnes(t *testing.T) {
	const flooders, maxBadTokens = 32, 5000
	s := startSeawall(t, shared)
	workload := newAccount(t, shared)
	floodSource, otherSource := controlplane.SourceAddress(1), controlplane.SourceAddress(2)
	known := connect(t, s.Endpoint, workload.newToken(t).From(floodSource))
	known.expect(t, http.StatusCreated, whoAmI)

	ctx, stop := context.WithCancel(patientContext(t))
	var (
		flood         sync.WaitGroup
		sent, refused atomic.Int64
	)
	defer flood.Wait()
	defer stop()
	for range flooders {
		c := connectOver(t, http1, s.Endpoint, anonymous.From(floodSource))
		flood.Go(func() {
			for sent.Add(1) <= maxBadTokens {
				got, err := c.try(ctx, whoAmI.with("Authorization", "Bearer "+unique("bad")))
				if ctx.Err() != nil {
					return
				}
				if err != nil || got.isRefusal(http.StatusUnauthorized) != nil && got.isRefusal(http.StatusTooManyRequests) != nil {
					t.Errorf("a bad token got %s, %v; want 401, or 429 with Retry-After", got, err)
					return
				}
				refused.Add(1)
			}
		})
	}
	eventually(t, func() error {
		if refused.Load() < 2*flooders {
			return fmt.Errorf("the flood has had %d refusals", refused.Load())
		}
		return nil
	})

	const newcomers = 5
	for range newcomers {
		known.expect(t, http.StatusCreated, whoAmI)
		connect(t, s.Endpoint, workload.newToken(t).From(otherSource)).expect(t, http.StatusCreated, whoAmI)
	}
	if lookups := metric(t, s, tokenLookups, labels{"result": "authenticated"}); lookups != 1+newcomers {
		t.Errorf("%d good tokens took %d lookups", 1+newcomers, lookups)
	}
}
