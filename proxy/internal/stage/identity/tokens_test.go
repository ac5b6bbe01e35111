package identity

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// fakeReviewer accepts the tokens that start with "good".
type fakeReviewer struct {
	calls   atomic.Int32
	down    atomic.Bool
	latency time.Duration
}

func (f *fakeReviewer) Create(_ context.Context, review *authenticationv1.TokenReview, _ metav1.CreateOptions) (*authenticationv1.TokenReview, error) {
	f.calls.Add(1)
	if time.Sleep(f.latency); f.down.Load() {
		return nil, errors.New("connection refused")
	}
	review.Status.Authenticated = strings.HasPrefix(review.Spec.Token, "good")
	review.Status.User.Username = "user"
	return review, nil
}

type tokenRig struct {
	fakeReviewer
	stage *Identifier
}

func newTokenRig() *tokenRig {
	rig := new(tokenRig)
	rig.latency = time.Millisecond
	lookups := window.New(window.Config{AllowedDelay: 25 * time.Millisecond, Queue: pool.Queue{MaxWait: 4 * time.Second, MaxLength: 4096}, Now: time.Now}, prometheus.NewRegistry())
	levels := &Levels{Assigned: func() map[string]exchange.Level { return nil }}
	rig.stage = &Identifier{Levels: levels, Tokens: NewTokens(rig, 1<<14, lookups, stagetest.Log, prometheus.NewRegistry()), Refused: func(*exchange.Request, exchange.Reason) {}}
	return rig
}

func (rig *tokenRig) send(token, source string, upstreamCode int) int {
	r := httptest.NewRequest(http.MethodGet, "/api", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	r.RemoteAddr = source + ":1"
	return stagetest.Serve(rig.stage.Wrap(stagetest.Answer(upstreamCode)), parse.Request(r)).Code
}

func TestTokenIsLookedUpOnceAndForgottenOnA401(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newTokenRig()
		var requests sync.WaitGroup
		for range 50 {
			requests.Go(func() { rig.send("good", "192.0.2.1", http.StatusForbidden) })
		}
		requests.Wait()
		rig.send("good", "192.0.2.1", http.StatusUnauthorized)
		if got := rig.calls.Load(); got != 1 {
			t.Errorf("%d lookups before the 401, want 1", got)
		}
		if rig.send("good", "192.0.2.1", http.StatusOK); rig.calls.Load() != 2 {
			t.Errorf("%d lookups after the 401, want 2", rig.calls.Load())
		}
	})
}

func TestKnownTokensOutlastAnOutageAndUnknownOnesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newTokenRig()
		rig.send("good", "192.0.2.1", http.StatusOK)
		rig.down.Store(true)
		time.Sleep(2 * refreshAfter)
		for range 10 {
			if got := rig.send("good", "192.0.2.1", http.StatusOK); got != http.StatusOK {
				t.Fatalf("a known token got %d", got)
			}
			time.Sleep(time.Second)
		}
		if got := rig.calls.Load(); got != 2 {
			t.Errorf("%d lookups, want the first and one refresh", got)
		}
		if got := rig.send("good-but-new", "192.0.2.1", http.StatusOK); got != http.StatusTooManyRequests {
			t.Errorf("an unknown token got %d, want 429", got)
		}
	})
}

func TestFloodOfBadTokensIsPacedAndDelaysNobody(t *testing.T) {
	for _, sources := range []int{1, 20} {
		synctest.Test(t, func(t *testing.T) {
			rig := newTokenRig()
			rig.send("good-known", "192.0.2.0", http.StatusOK)
			var flood sync.WaitGroup
			for i := range 2000 {
				flood.Go(func() {
					if got := rig.send(fmt.Sprint("bad", i), fmt.Sprint("192.0.2.", i%sources), http.StatusOK); got != http.StatusUnauthorized {
						t.Errorf("a bad token got %d", got)
					}
				})
			}
			if synctest.Wait(); rig.calls.Load() > 100 {
				t.Errorf("%d sources: %d lookups are in flight", sources, rig.calls.Load())
			}
			for token, within := range map[string]time.Duration{"good-known": 0, "good-new": badTokenPenalty + 3*rig.latency} {
				start := time.Now()
				if got := rig.send(token, "198.51.100.1", http.StatusOK); got != http.StatusOK || time.Since(start) > within {
					t.Errorf("%d sources: %s got %d after %v", sources, token, got, time.Since(start))
				}
			}
			flood.Wait()
		})
	}
}

func TestLookupsThatWaitForAWebhookHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig, start := newTokenRig(), time.Now()
		rig.latency = 350 * time.Millisecond
		var all sync.WaitGroup
		for i := range 300 {
			all.Go(func() {
				if got := rig.send(fmt.Sprint("good", i), "192.0.2.1", http.StatusOK); got != http.StatusOK {
					t.Errorf("a new token got %d", got)
				}
			})
		}
		if all.Wait(); time.Since(start) > rig.latency*3/2 {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestAuthenticateNeedsARecentWordAndAFlushForgetsAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newTokenRig()
		tokens := rig.stage.Tokens
		for i, step := range []struct {
			before func()
			calls  int
		}{{func() {}, 1}, {func() {}, 1}, {func() { time.Sleep(time.Minute) }, 2}, {tokens.Flush, 3}} {
			step.before()
			if caller, _ := tokens.Authenticate(t.Context(), "good", netip.Addr{}, time.Minute); caller == nil || int(rig.calls.Load()) != step.calls {
				t.Errorf("step %d: %v after %d lookups, want %d", i, caller, rig.calls.Load(), step.calls)
			}
		}
	})
}
