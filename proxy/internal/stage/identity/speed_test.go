package identity

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	tokencache "k8s.io/apiserver/pkg/authentication/token/cache"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// inRotation has hit see each of some 1 KB tokens once, and returns a call that
// presents the next.
func inRotation(tb testing.TB, hit func(token string) bool) func() {
	tokens := make([]string, 256)
	for i := range tokens {
		tokens[i] = ("good" + strings.Repeat(rand.Text(), 40))[:1024]
	}
	n := 0
	next := func() {
		if n++; !hit(tokens[n%len(tokens)]) {
			tb.Fatal("a good token was refused")
		}
	}
	for range tokens {
		next()
	}
	return next
}

func tokenHits(tb testing.TB) func() {
	tokens, req := newTokenRig().stage.Tokens, stagetest.Request(exchange.Nobody, "GET /api")
	return inRotation(tb, func(token string) bool {
		caller, _ := tokens.identify(req, token)
		return caller != nil
	})
}

func BenchmarkTokenHit(b *testing.B) {
	theirs := tokencache.New(authenticator.TokenFunc(func(context.Context, string) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: &user.DefaultInfo{Name: "user"}}, true, nil
	}), false, time.Hour, 0)
	stagetest.Against(b, "kubernetes", tokenHits(b), inRotation(b, func(token string) bool {
		_, ok, _ := theirs.AuthenticateToken(b.Context(), token)
		return ok
	}))
}

func TestTokenHitAllocatesNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(1000, tokenHits(t)); allocations != 0 {
		t.Errorf("a hit makes %v allocations", allocations)
	}
}
