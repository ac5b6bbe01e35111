package identity

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/flight"
	"seawall.dev/seawall/proxy/internal/queue/window"
)

const (
	// A token in use is looked up again in the background after refreshAfter,
	// and forgotten after rememberFor without a confirmation.
	refreshAfter = 5 * time.Minute
	refreshRetry = 30 * time.Second
	rememberFor  = 24 * time.Hour

	lookupTimeout = 10 * time.Second
	// A bad token keeps its seat for this long. That paces a flood of them, and costs good ones nothing.
	badTokenPenalty = 100 * time.Millisecond
)

// A TokenReviewer asks the apiserver about a token, as seawall's own user.
type TokenReviewer interface {
	Create(context.Context, *authenticationv1.TokenReview, metav1.CreateOptions) (*authenticationv1.TokenReview, error)
}

// Tokens remembers whose each token is. Only good tokens enter its table, and a
// remembered one waits only to be confirmed, so bad tokens cannot evict it or delay its use.
type Tokens struct {
	reviewer  TokenReviewer
	log       *slog.Logger
	logRate   rate.Sometimes
	known     *cache.Cache[credential.Digest, *knownToken]
	flights   flight.Group[credential.Digest, lookup]
	window    *window.Window
	lookups   *prometheus.CounterVec
	audiences atomic.Pointer[[]string]

	flushing sync.Mutex
	flushed  time.Time
}

type knownToken struct {
	caller    *exchange.Caller
	refreshAt atomic.Int64 // Unix nanoseconds
}

type lookup struct {
	caller  *exchange.Caller
	refusal *status.Refusal
	// busy says that the refusal is for want of a seat.
	busy bool
}

// NewTokens returns a memory for maxTokens, whose lookups take their turn in a window.
func NewTokens(reviewer TokenReviewer, maxTokens int, window *window.Window, log *slog.Logger, registry prometheus.Registerer) *Tokens {
	return &Tokens{
		reviewer: reviewer,
		log:      log,
		logRate:  rate.Sometimes{Interval: 10 * time.Second},
		known:    cache.New[credential.Digest, *knownToken](maxTokens),
		window:   window,
		lookups: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_identity_token_lookups_total",
			Help: "TokenReviews that seawall sent to learn whose a token is, by result: authenticated, rejected or failed.",
		}, []string{"result"}),
	}
}

func (t *Tokens) forget(digest credential.Digest) { t.known.Delete(digest) }

// Flush forgets every token, and the lookups that are under way.
func (t *Tokens) Flush() {
	t.flushing.Lock()
	defer t.flushing.Unlock()
	t.flushed = time.Now()
	t.known.Clear()
}

// Authenticate returns whose token is, as the apiserver said within maxAge. It is
// for calls that no apiserver will check again.
func (t *Tokens) Authenticate(ctx context.Context, token string, source netip.Addr, maxAge time.Duration) (*exchange.Caller, *status.Refusal) {
	digest := credential.OfToken(token)
	claim := unknownClaim(source)
	if known, ok := t.known.Get(digest); ok {
		if time.Since(known.caller.Confirmed) < maxAge && !credential.Lapsed(known.caller.Expires, time.Now()) {
			return known.caller, nil
		}
		claim = knownClaim(known.caller)
	}
	result, _ := t.flights.Do(ctx, digest, func() lookup { return t.lookUp(t.window.Acquire, claim, digest, token) })
	return result.outcome()
}

func (l lookup) outcome() (*exchange.Caller, *status.Refusal) {
	if l == (lookup{}) {
		l = cannotLookUp("the request ended first")
	}
	return l.caller, l.refusal
}

func (t *Tokens) identify(req *exchange.Request, token string) (*exchange.Caller, *status.Refusal) {
	digest := credential.OfToken(token)
	if known, ok := t.known.Get(digest); ok {
		if due := known.refreshAt.Load(); req.Arrived.UnixNano() > due &&
			known.refreshAt.CompareAndSwap(due, req.Arrived.Add(refreshRetry).UnixNano()) {
			go t.lookUp(t.window.Acquire, knownClaim(known.caller), digest, token)
		}
		return known.caller, nil
	}
	claim := unknownClaim(req.Source.Addr())
	result, _ := t.flights.Do(req.Context(), digest, func() lookup {
		if known, ok := t.known.Get(digest); ok {
			return lookup{caller: known.caller}
		}
		if req.Observed() {
			return t.lookUp(t.seatAtOnce, claim, digest, token)
		}
		return t.lookUp(t.window.Acquire, claim, digest, token)
	})
	return result.outcome()
}

// Confirm returns the caller of req as the apiserver named it within maxAge, or
// nil. A certificate was verified for this very request. The refusal is for when the window had no room to ask.
func (t *Tokens) Confirm(req *exchange.Request, maxAge time.Duration) (*exchange.Caller, *status.Refusal) {
	caller := req.Caller
	if caller.By == exchange.Token {
		found := t.confirmToken(req, maxAge)
		if found.busy {
			return nil, found.refusal
		}
		if caller = found.caller; caller == nil || time.Since(caller.Confirmed) >= maxAge {
			return nil, nil
		}
	}
	if credential.Lapsed(caller.Expires, time.Now()) {
		return nil, nil
	}
	return caller, nil
}

func (t *Tokens) confirmToken(req *exchange.Request, maxAge time.Duration) lookup {
	digest := req.Caller.Credential
	if known, ok := t.known.Get(digest); ok && time.Since(known.caller.Confirmed) < maxAge {
		return lookup{caller: known.caller}
	}
	token := TokenOf(req)
	if token == "" {
		return lookup{}
	}
	result, _ := t.flights.Do(req.Context(), digest, func() lookup { return t.lookUp(t.window.Acquire, knownClaim(req.Caller), digest, token) })
	return result
}

// Audiences returns the apiserver's, as far as the last good token had them.
func (t *Tokens) Audiences() []string {
	if audiences := t.audiences.Load(); audiences != nil {
		return *audiences
	}
	return nil
}

// unknownClaim charges only the address, since anyone can claim any name in a token. All such lookups
// together are one workload among people, so they pass a storm, and a flood gets one share.
func unknownClaim(source netip.Addr) fairqueue.Claim {
	return fairqueue.Claim{Level: int(exchange.People), Workload: "unknown tokens", Client: source.String()}
}

func knownClaim(caller *exchange.Caller) fairqueue.Claim {
	return fairqueue.Claim{Level: int(exchange.People), Workload: "known tokens", Client: caller.User.Name}
}

type seater func(context.Context, fairqueue.Claim) (*fairqueue.Seat, error)

// seatAtOnce is for an observed request, which must not be held up by others.
func (t *Tokens) seatAtOnce(_ context.Context, claim fairqueue.Claim) (*fairqueue.Seat, error) {
	seat, _ := t.window.Force(claim)
	return seat, nil
}

// lookUp outlives any one request, since others may be waiting for it.
func (t *Tokens) lookUp(takeSeat seater, claim fairqueue.Claim, digest credential.Digest, token string) lookup {
	// A review would be of the token trimmed, or cut at a space, or of none at all.
	if token == "" || strings.TrimSpace(token) != token || strings.Contains(token, " ") {
		t.lookups.WithLabelValues("rejected").Inc()
		return lookup{refusal: unreviewable}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	claim.Need = t.window.Need(exchange.LightCost, false)
	seat, err := takeSeat(ctx, claim)
	if err != nil {
		return lookup{refusal: cannotLookUp(fmt.Sprintf("the apiserver is busy, and %v", err)).refusal, busy: true}
	}
	sent := time.Now()
	review, err := t.reviewer.Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err == nil && review.Status.Authenticated && !exchange.IsAnonymous(review.Status.User.Username, review.Status.User.Groups) {
		seat.Release()
		t.lookups.WithLabelValues("authenticated").Inc()
		if audiences := review.Status.Audiences; len(audiences) > 0 {
			t.audiences.Store(&audiences)
		}
		return lookup{caller: t.remember(digest, &review.Status.User, sent, credential.TokenExpiry(token))}
	}
	seat.ReleaseAfter(badTokenPenalty, claim.Need)
	if err != nil {
		t.lookups.WithLabelValues("failed").Inc()
		t.logRate.Do(func() { t.log.Error("cannot look up tokens", "error", err) })
		return cannotLookUp("no apiserver answered its TokenReview; seawall's log has the cause")
	}
	t.lookups.WithLabelValues("rejected").Inc()
	t.forget(digest)
	if review.Status.Authenticated { // as the anonymous user
		return lookup{refusal: unreviewable}
	}
	return lookup{refusal: badToken}
}

func (t *Tokens) remember(digest credential.Digest, who *authenticationv1.UserInfo, sent, expires time.Time) *exchange.Caller {
	extra := make(map[string][]string, len(who.Extra))
	for key, values := range who.Extra {
		extra[key] = values
	}
	known := &knownToken{caller: &exchange.Caller{
		User:       user.DefaultInfo{Name: who.Username, UID: who.UID, Groups: who.Groups, Extra: extra},
		By:         exchange.Token,
		Credential: digest,
		Expires:    expires,
		Confirmed:  sent,
	}}
	known.refreshAt.Store(sent.Add(refreshAfter).UnixNano())
	t.flushing.Lock()
	defer t.flushing.Unlock()
	if !sent.Before(t.flushed) {
		// Expiry needs no timer here: the apiserver's 401 has the token forgotten.
		t.known.Set(digest, known, rememberFor)
	}
	return known.caller
}

func cannotLookUp(why string) lookup {
	return lookup{refusal: status.TooManyRequests("token-lookup", "seawall could not check this token: "+why+". Try again shortly.")}
}
