package review

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	ttl     = 10 * time.Second
	latency = 100 * time.Millisecond
)

// A rig is a cache before a stand-in apiserver, on virtual time. Tokens that
// start with "bad" fail, callers named "outsider" may not ask, and a subject
// named "only-X" is allowed on node X alone.
type rig struct {
	*Cache
	calls         atomic.Int32
	down, webhook atomic.Bool
	// dropsSelectors is as Kubernetes 1.31 does by default.
	dropsSelectors bool
}

func newRig(t *testing.T, config Config, shareNodes bool) *rig {
	r, registry := new(rig), prometheus.NewRegistry()
	config.TTL, config.Down, config.Reviewer = ttl, r.down.Load, r
	if config.Blocks == nil {
		config.Blocks = blockedUser("")
	}
	if config.Storms == nil {
		config.Storms = func(*exchange.Request, string) bool { return false }
	}
	queue := pool.Queue{MaxWait: 4 * time.Second, MaxLength: 8192}.Config()
	queue.Limits = fairqueue.Limits{Seats: 4, Guaranteed: 4}
	seats := pool.New("reviews", queue, registry)
	config.Seat = func(req *exchange.Request, claim fairqueue.Claim) (func(), *status.Refusal) {
		seat, refusal := seats.Take(req, claim, "queue-reviews")
		return seat.Release, refusal
	}
	config.Entries = 1 << 14
	if shareNodes {
		check := NewWebhookCheck(stagetest.Log, registry)
		check.SetUpstreams(map[string]RulesReviewer{"clean": rulesOf{new(rig)}, "rig": rulesOf{r}})
		go check.Run(t.Context())
		synctest.Wait()
		config.WebhookCheck = check
	}
	r.Cache = New(config, registry)
	return r
}

type blockedUser string

func (b blockedUser) Any() bool { return b != "" }

func (b blockedUser) Recheck(req *exchange.Request) *status.Refusal {
	if req.Caller.User.Name == string(b) {
		return status.TooManyRequests("block", "")
	}
	return nil
}

func (b blockedUser) About(subject *exchange.Caller) *status.Refusal {
	if subject.User.Name != string(b) {
		return nil
	}
	return status.TooManyRequests("block-review", "blocked")
}

type rulesOf struct{ *rig }

func (r rulesOf) Create(_ context.Context, review *authorizationv1.SelfSubjectRulesReview, _ metav1.CreateOptions) (*authorizationv1.SelfSubjectRulesReview, error) {
	if r.down.Load() {
		return nil, context.DeadlineExceeded
	}
	review.Status.Incomplete = r.webhook.Load()
	return review, nil
}

func (r *rig) Create(_ context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	r.calls.Add(1)
	time.Sleep(latency)
	return authorize(review), nil
}

func authorize(review *authorizationv1.SubjectAccessReview) *authorizationv1.SubjectAccessReview {
	node, limited := strings.CutPrefix(review.Spec.User, "only-")
	switch {
	case review.Spec.User == "unlucky":
		review.Status.EvaluationError = "role not found"
	case review.Spec.User == "by-node-authorizer":
		review.Status.Allowed = true
	case !limited || node == review.Spec.ResourceAttributes.Name:
		review.Status.Allowed, review.Status.Reason = true, "RBAC: allowed by a binding"
	}
	return review
}

func (r *rig) apiserver(w http.ResponseWriter, req *exchange.Request) {
	r.calls.Add(1)
	time.Sleep(latency)
	switch {
	case r.down.Load() || req.Header.Get("Fail") != "" || req.URL.Query().Has("timeout"):
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case req.Caller.User.Name == "outsider":
		w.WriteHeader(http.StatusForbidden)
		return
	}
	review, err := runtime.Decode(codecs.UniversalDeserializer(), req.Payload)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	switch review := review.(type) {
	case *authorizationv1.SubjectAccessReview:
		if r.dropsSelectors {
			review.Spec.ResourceAttributes.FieldSelector = nil
		}
		authorize(review)
	case *authenticationv1.TokenReview:
		if review.Status.Error = "invalid"; !strings.HasPrefix(review.Spec.Token, "bad") {
			review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: authenticationv1.UserInfo{Username: "scraper", UID: "uid-scraper"}}
		}
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(review)
}

func aboutToken(token string) *authenticationv1.TokenReview {
	return &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
}

func aboutNode(subject, node string) *authorizationv1.SubjectAccessReview {
	return &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               subject,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes", Subresource: "metrics", Name: node},
	}}
}

func request(caller *exchange.Caller, review runtime.Object) *exchange.Request {
	review = review.DeepCopyObject()
	review.GetObjectKind().SetGroupVersionKind(typeOf(review))
	k := accessReview
	if _, ok := review.(*authenticationv1.TokenReview); ok {
		k = tokenReview
	}
	req := stagetest.Request(caller, "POST "+k.path())
	req.Payload, _ = json.Marshal(review)
	return req
}

func (r *rig) send(req *exchange.Request) *httptest.ResponseRecorder {
	return stagetest.Serve(r.Wrap(r.apiserver), req)
}

func (r *rig) ask(caller *exchange.Caller, review runtime.Object) *httptest.ResponseRecorder {
	return r.send(request(caller, review))
}

func (r *rig) wantCalls(t *testing.T, want int32) {
	t.Helper()
	if got := r.calls.Load(); got != want {
		t.Errorf("upstream reviews = %d, want %d", got, want)
	}
}

func together(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

func allowed(response *httptest.ResponseRecorder) bool {
	var review authorizationv1.SubjectAccessReview
	return json.Unmarshal(response.Body.Bytes(), &review) == nil && review.Status.Allowed
}
