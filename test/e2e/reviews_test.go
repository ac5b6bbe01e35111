package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

var (
	createTokenReviews  = authorizationv1.ResourceAttributes{Verb: "create", Group: authenticationv1.GroupName, Resource: "tokenreviews"}
	createAccessReviews = authorizationv1.ResourceAttributes{Verb: "create", Group: authorizationv1.GroupName, Resource: "subjectaccessreviews"}
)

func TestHitsEqualTheAPIServersAnswers(t *testing.T) {
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, getPods)
	token := workload.newPodToken(t).Token
	s := startSeawall(t, shared, longTTL)
	direct, proxied := connect(t, shared.Direct(), shared.Admin), connect(t, s.Endpoint, shared.Admin)
	for format, mediaType := range mediaTypes {
		for name, review := range map[string]request{
			"token":               tokenReview(mediaType, token),
			"token with audience": tokenReview(mediaType, token, "other", controlplane.Audience),
			"static token":        tokenReview(mediaType, sam.Token),
			"allowed":             accessReview(mediaType, authorizationv1.SubjectAccessReviewSpec{User: workload.user, ResourceAttributes: &getPods}),
			"denied":              accessReview(mediaType, fullSpec("stranger")),
			"path": accessReview(mediaType, authorizationv1.SubjectAccessReviewSpec{
				Groups:                []string{"system:authenticated"},
				NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/apis"},
			}),
		} {
			t.Run(name+" in "+format, func(t *testing.T) {
				check(t, sameReview(t, proxied.warm(t, review), direct.expect(t, http.StatusCreated, review)))
			})
		}
	}

	t.Run("a submitted status is ignored", func(t *testing.T) {
		forged := newQuestion()
		forged.body = replaceOnce(t, forged.body, `"allowed":false`, `"allowed":true`)
		check(t, sameReview(t, proxied.warm(t, forged), direct.expect(t, http.StatusCreated, forged)))
	})

	t.Run("hits cost the apiserver nothing", func(t *testing.T) {
		undisturbed(t, s, func() error {
			token, spec := workload.newToken(t).Token, fullSpec(unique("subject"))
			before := upstreamReviews(t)
			for range 10 {
				for _, mediaType := range mediaTypes {
					proxied.expect(t, http.StatusCreated, tokenReview(mediaType, token))
					proxied.expect(t, http.StatusCreated, accessReview(mediaType, spec))
				}
			}
			if reviews := upstreamReviews(t) - before; reviews != 2 {
				return fmt.Errorf("two questions caused %d reviews", reviews)
			}
			return nil
		})
	})
}

func replaceOnce(t *testing.T, body []byte, old, replacement string) []byte {
	t.Helper()
	if !bytes.Contains(body, []byte(old)) {
		t.Fatalf("%s lacks %s", body, old)
	}
	return bytes.Replace(body, []byte(old), []byte(replacement), 1)
}

func TestConcurrentMissesMakeOneCall(t *testing.T) {
	const callers = 20
	s := startSeawall(t, shared, longTTL)
	c := connect(t, s.Endpoint, shared.Admin)
	undisturbed(t, s, func() error {
		question := newQuestion()
		before := upstreamReviews(t)
		// No answer can come until all of them are waiting.
		thaw := freeze(t)
		failures := make([]error, callers)
		var calls sync.WaitGroup
		for n := range callers {
			calls.Go(func() {
				got, err := c.try(t.Context(), question)
				failures[n] = cmp.Or(err, got.is(http.StatusCreated))
			})
		}
		waitForMetric(t, s, "seawall_proxy_open_requests", labels{"kind": "review"}, callers)
		thaw()
		calls.Wait()
		if reviews := upstreamReviews(t) - before; reviews != 1 {
			return fmt.Errorf("%d concurrent misses caused %d reviews, want 1", callers, reviews)
		}
		return errors.Join(failures...)
	})
}

func TestHitsNeedTheCallersOwnPermission(t *testing.T) {
	relay, tokensOnlyRelay, outsider := newAccount(t, shared), newAccount(t, shared), newAccount(t, shared)
	grant(t, shared, relay.user, createTokenReviews)
	grant(t, shared, relay.user, createAccessReviews)
	grant(t, shared, tokensOnlyRelay.user, createTokenReviews)
	s := startSeawall(t, shared, longTTL)
	admin := connect(t, s.Endpoint, shared.Admin)
	aboutToken, aboutAccess := tokenReview(runtime.ContentTypeJSON, outsider.newToken(t).Token), newQuestion()
	whileCached := func(t *testing.T, experiment func(review request) error) {
		t.Helper()
		for _, review := range []request{aboutToken, aboutAccess} {
			undisturbed(t, s, func() error {
				admin.warm(t, review)
				return experiment(review)
			})
		}
	}

	for name, tt := range map[string]struct {
		id   controlplane.Identity
		code int
	}{
		"a token without permission":           {outsider.newToken(t), http.StatusForbidden},
		"a certificate without permission":     {newUser(t, shared, "alice"), http.StatusForbidden},
		"the admin's name but not its group":   {newUser(t, shared, "admin"), http.StatusForbidden},
		"an anonymous caller":                  {anonymous, http.StatusForbidden},
		"a relay's token with a bad signature": {forge(relay.newToken(t)), http.StatusUnauthorized},
		"a relay's token beside a certificate": {withToken(newUser(t, shared, "alice"), relay.newToken(t).Token), http.StatusForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, s.Endpoint, tt.id)
			whileCached(t, func(review request) error {
				return cmp.Or(c.do(t, review).isForwarded(tt.code), c.do(t, review).isForwarded(tt.code))
			})
		})
	}

	t.Run("each token of an account needs its own 201", func(t *testing.T) {
		whileCached(t, func(review request) error {
			first, second := connect(t, s.Endpoint, relay.newToken(t)), connect(t, s.Endpoint, relay.newToken(t))
			return cmp.Or(first.missThenHit(t, review), second.missThenHit(t, review))
		})
	})

	t.Run("one kind of review does not open the other", func(t *testing.T) {
		c := connect(t, s.Endpoint, tokensOnlyRelay.newToken(t))
		undisturbed(t, s, func() error {
			admin.warm(t, aboutAccess)
			c.warm(t, aboutToken)
			return c.do(t, aboutAccess).isForwarded(http.StatusForbidden)
		})
	})
}

// forge keeps a token's claims and spoils its signature.
func forge(id controlplane.Identity) controlplane.Identity {
	const spoiled = "AAAAAAAAAAAAAAAA"
	return withToken(id, id.Token[:len(id.Token)-len(spoiled)]+spoiled)
}

func fullSpec(user string) authorizationv1.SubjectAccessReviewSpec {
	return authorizationv1.SubjectAccessReviewSpec{
		User: user, UID: "uid", Groups: []string{"a", "b"},
		Extra: map[string]authorizationv1.ExtraValue{"key": {"x", "y"}},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: "ns", Verb: "list", Group: "apps", Version: "v1", Resource: "deployments", Subresource: "scale", Name: "web",
			FieldSelector: &authorizationv1.FieldSelectorAttributes{RawSelector: "a=b"},
			LabelSelector: &authorizationv1.LabelSelectorAttributes{RawSelector: "a=b"},
		},
	}
}

func TestDifferentSpecsShareNothing(t *testing.T) {
	type spec = authorizationv1.SubjectAccessReviewSpec
	onPath := func(verb, path string) func(*spec) {
		return func(s *spec) {
			s.ResourceAttributes, s.NonResourceAttributes = nil, &authorizationv1.NonResourceAttributes{Verb: verb, Path: path}
		}
	}
	selectingField := func(value string) func(*spec) {
		return func(s *spec) {
			s.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{
				Requirements: []metav1.FieldSelectorRequirement{{Key: "a", Operator: metav1.FieldSelectorOpIn, Values: []string{value}}},
			}
		}
	}
	selectingLabel := func(value string) func(*spec) {
		return func(s *spec) {
			s.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{
				Requirements: []metav1.LabelSelectorRequirement{{Key: "a", Operator: metav1.LabelSelectorOpIn, Values: []string{value}}},
			}
		}
	}
	changes := map[string]func(*spec){
		"nothing":                 func(*spec) {},
		"user":                    func(s *spec) { s.User += "x" },
		"UID":                     func(s *spec) { s.UID = "other" },
		"the user's end as a UID": func(s *spec) { s.User, s.UID = s.User+"u", "id" },
		"groups":                  func(s *spec) { s.Groups = []string{"a"} },
		"groups joined":           func(s *spec) { s.Groups = []string{"ab"} },
		"groups with a comma":     func(s *spec) { s.Groups = []string{"a,b"} },
		"extra key":               func(s *spec) { s.Extra = map[string]authorizationv1.ExtraValue{"Key": {"x", "y"}} },
		"extra values":            func(s *spec) { s.Extra["key"] = []string{"xy"} },
		"a pod's extra":           func(s *spec) { s.Extra["authentication.kubernetes.io/pod-name"] = []string{"p"} },
		"namespace":               func(s *spec) { s.ResourceAttributes.Namespace = "" },
		"verb":                    func(s *spec) { s.ResourceAttributes.Verb = "watch" },
		"API group":               func(s *spec) { s.ResourceAttributes.Group = "" },
		"version":                 func(s *spec) { s.ResourceAttributes.Version = "v2" },
		"resource":                func(s *spec) { s.ResourceAttributes.Resource = "replicasets" },
		"subresource":             func(s *spec) { s.ResourceAttributes.Subresource = "" },
		"name":                    func(s *spec) { s.ResourceAttributes.Name = "db" },
		"raw field selector":      func(s *spec) { s.ResourceAttributes.FieldSelector.RawSelector = "a=c" },
		"raw label selector":      func(s *spec) { s.ResourceAttributes.LabelSelector.RawSelector = "a=c" },
		"field requirement":       selectingField("b"),
		"other field requirement": selectingField("c"),
		"label requirement":       selectingLabel("b"),
		"other label requirement": selectingLabel("c"),
		"path":                    onPath("get", "/a"),
		"other path":              onPath("get", "/b"),
		"other verb on a path":    onPath("put", "/a"),
	}
	workload := newAccount(t, shared)
	s := startSeawall(t, shared, longTTL)
	c := connect(t, s.Endpoint, shared.Admin)
	undisturbed(t, s, func() error {
		user, token := unique("subject"), workload.newToken(t).Token
		reviews := map[string]request{
			"token":         tokenReview(runtime.ContentTypeJSON, token),
			"other token":   tokenReview(runtime.ContentTypeJSON, workload.newToken(t).Token),
			"one audience":  tokenReview(runtime.ContentTypeJSON, token, controlplane.Audience),
			"two audiences": tokenReview(runtime.ContentTypeJSON, token, controlplane.Audience, "other"),
		}
		for name, change := range changes {
			changed := fullSpec(user)
			change(&changed)
			reviews[name] = accessReview(runtime.ContentTypeJSON, changed)
		}
		for name, review := range reviews {
			if err := c.missThenHit(t, review); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
}

func TestWhatIsNeverCached(t *testing.T) {
	good := newAccount(t, shared).newToken(t)
	s := startSeawall(t, shared, longTTL)
	direct, proxied := connect(t, shared.Direct(), shared.Admin), connect(t, s.Endpoint, shared.Admin)
	aboutToken, aboutAccess := tokenReview(runtime.ContentTypeJSON, good.Token), newQuestion()
	edited := func(r request, old, replacement string) request {
		r.body = replaceOnce(t, r.body, old, replacement)
		return r
	}
	dryRun := aboutAccess
	dryRun.path += "?dryRun=All"
	for name, tt := range map[string]struct {
		review request
		code   int
	}{
		"a bad token":                  {tokenReview(runtime.ContentTypeJSON, "bad"), http.StatusCreated},
		"a forged token":               {tokenReview(runtime.ContentTypeProtobuf, forge(good).Token), http.StatusCreated},
		"a wrong audience":             {tokenReview(runtime.ContentTypeJSON, good.Token, "other"), http.StatusCreated},
		"impersonating a node":         {aboutAccess.with("Impersonate-User", "system:node:n").with("Impersonate-Group", "system:nodes"), http.StatusCreated},
		"impersonating an outsider":    {aboutToken.with("Impersonate-User", "alice"), http.StatusForbidden},
		"an unknown field":             {edited(aboutAccess, `"spec":{`, `"spec":{"future":1,`), http.StatusCreated},
		"a field in the wrong case":    {edited(aboutToken, `"spec":{`, `"spec":{"Token":"other",`), http.StatusCreated},
		"a duplicate field":            {edited(aboutAccess, `"spec":{`, `"spec":{"user":"admin",`), http.StatusCreated},
		"a named access review":        {edited(aboutAccess, `"metadata":{`, `"metadata":{"name":"n"`), http.StatusUnprocessableEntity},
		"a named token review":         {edited(aboutToken, `"metadata":{`, `"metadata":{"name":"n"`), http.StatusCreated},
		"an unfamiliar parameter":      {dryRun, http.StatusCreated},
		"a review of one's own access": {post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", runtime.ContentTypeJSON, []byte(`{"spec":{"resourceAttributes":{}}}`)), http.StatusCreated},
	} {
		t.Run(name, func(t *testing.T) {
			want := direct.expect(t, tt.code, tt.review)
			undisturbed(t, s, func() error {
				proxied.warm(t, aboutToken)
				proxied.warm(t, aboutAccess)
				for range 3 {
					got := proxied.do(t, tt.review)
					if err := cmp.Or(got.isForwarded(tt.code), sameReview(t, got, want)); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

func TestAnswersExpire(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	s := startSeawall(t, shared, "--review-cache-ttl="+ttl.String())
	c, question := connect(t, s.Endpoint, shared.Admin), newQuestion()
	// The second round outlasts the flush that follows seawall's start.
	for range 2 {
		c.warm(t, question)
		time.Sleep(ttl)
		c.warm(t, newQuestion()) // renews the caller's right to hits, and not the answer
		check(t, c.do(t, question).isForwarded(http.StatusCreated))
	}
}

func TestProtobufWithoutEmptyFieldsIsCached(t *testing.T) {
	field := func(number protowire.Number, content ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(content...))
	}
	review := func(user string, more ...byte) request {
		kind := field(1, field(1, []byte("authorization.k8s.io/v1")), field(2, []byte("SubjectAccessReview")))
		spec := field(2, field(3, []byte(user)), field(1, field(2, []byte("get")), field(5, []byte("pods"))), more)
		return post(accessReviewsPath, runtime.ContentTypeProtobuf, slices.Concat([]byte("k8s\x00"), kind, field(2, spec)))
	}
	s := startSeawall(t, shared, longTTL)
	direct, proxied := connect(t, shared.Direct(), shared.Admin), connect(t, s.Endpoint, shared.Admin)
	undisturbed(t, s, func() error {
		user := unique("subject")
		plain, future := review(user), review(user, field(60, []byte("x"))...)
		return cmp.Or(proxied.missThenHit(t, plain), sameReview(t, proxied.do(t, plain), direct.do(t, plain)),
			proxied.do(t, future).isForwarded(http.StatusCreated))
	})
	if metric(t, s, "seawall_review_bypasses_total", labels{"kind": "subjectaccessreviews", "reason": "unknown-field"}) == 0 {
		t.Error("the bypass was not counted")
	}
}
