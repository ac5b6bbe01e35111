package review

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

var relay = stagetest.User("relay")

func expiringIn(d time.Duration) string {
	return "h." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(d).Unix())) + ".s"
}

func TestLifetime(t *testing.T) {
	const short = 3 * time.Second
	for _, tt := range []struct {
		name                  string
		subjectFor, callerFor time.Duration
		lifetime              time.Duration
	}{
		{"is the TTL, from when the review was sent", time.Hour, time.Hour, ttl},
		{"ends with the reviewed token", short, time.Hour, short},
		{"ends with the caller's token", time.Hour, short, short},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, review := newRig(t, Config{}, false), aboutToken(expiringIn(tt.subjectFor))
				caller := stagetest.Pod("monitoring", "relay", "p")
				caller.Expires = time.Now().Add(tt.callerFor)
				first := r.ask(caller, review)
				time.Sleep(tt.lifetime - latency - time.Nanosecond)
				if hit := r.ask(caller, review); hit.Code != http.StatusCreated || hit.Body.String() != first.Body.String() {
					t.Errorf("the hit is %d %s, the apiserver said %s", hit.Code, hit.Body, first.Body)
				}
				r.wantCalls(t, 1)
				time.Sleep(time.Nanosecond)
				r.ask(caller, review)
				r.wantCalls(t, 2)
			})
		})
	}
}

func TestAHitNeedsTheCallersOwnPermission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		first, second := stagetest.Pod("monitoring", "relay", "a"), stagetest.Pod("monitoring", "relay", "b")
		r.ask(first, aboutToken("t"))
		r.ask(second, aboutNode("s", "n")) // a permission for the other kind
		r.ask(second, aboutToken("t"))
		r.wantCalls(t, 3)
		together(20, func(i int) {
			caller, want := first, http.StatusCreated
			if i%2 == 0 {
				caller, want = stagetest.User("outsider"), http.StatusForbidden
			}
			for _, token := range []string{"in flight", "t"} {
				if got := r.ask(caller, aboutToken(token)).Code; got != want {
					t.Errorf("%s asking about %q got %d, want %d", caller.User.Name, token, got, want)
				}
			}
		})
	})
}

func TestConcurrentMissesMakeOneCall(t *testing.T) {
	for _, token := range []string{"good", "bad"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{}, false)
			together(100, func(int) {
				if got := r.ask(relay, aboutToken(token)).Code; got != http.StatusCreated {
					t.Errorf("got %d", got)
				}
			})
			r.wantCalls(t, 1)
		})
	}
}

func TestALeaderCannotFailItsFollowers(t *testing.T) {
	for name, tt := range map[string]struct {
		spoil func(*exchange.Request) *exchange.Request
		calls int32
	}{
		"by leaving": {func(req *exchange.Request) *exchange.Request {
			ctx, cancel := context.WithCancel(req.Context())
			cancel()
			return req.WithContext(ctx)
		}, 2},
		"by a short timeout": {func(req *exchange.Request) *exchange.Request { req.URL.RawQuery = "timeout=1ns"; return req }, 2},
		"by its own error":   {func(req *exchange.Request) *exchange.Request { req.Header.Set("Fail", "1"); return req }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{}, false)
				r.ask(relay, aboutToken("earns the pass"))
				go r.send(tt.spoil(request(relay, aboutToken("t"))))
				synctest.Wait()
				together(10, func(int) {
					if got := r.ask(relay, aboutToken("t")).Code; got != http.StatusCreated {
						t.Errorf("a follower got %d", got)
					}
				})
				r.wantCalls(t, tt.calls)
			})
		})
	}
}

func TestNeverCached(t *testing.T) {
	named := aboutNode("s", "n")
	named.Name = "named"
	protobuf, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	for name, tt := range map[string]struct {
		review runtime.Object
		change func(*exchange.Request)
	}{
		"a bad token":         {review: aboutToken("bad")},
		"an evaluation error": {review: aboutNode("unlucky", "n")},
		"metadata":            {review: named},
		"impersonation":       {aboutToken("t"), func(r *exchange.Request) { r.Header.Set("Impersonate-User", "u") }},
		"a dry run":           {aboutToken("t"), func(r *exchange.Request) { r.URL.RawQuery = "dryRun=All" }},
		"a bad option":        {aboutToken("t"), func(r *exchange.Request) { r.URL.RawQuery = "fieldValidation=Maybe" }},
		"a table":             {aboutToken("t"), func(r *exchange.Request) { r.Header.Set("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io,*/*") }},
		"YAML":                {aboutToken("t"), func(r *exchange.Request) { r.Header.Set("Content-Type", "application/yaml") }},
		"an anonymous caller": {aboutToken("t"), func(r *exchange.Request) { r.Caller = new(exchange.Caller) }},
		"an unknown field": {aboutToken("t"), func(r *exchange.Request) {
			r.Payload = bytes.Replace(r.Payload, []byte(`"token"`), []byte(`"Token":"other","token"`), 1)
		}},
		"a duplicate field": {aboutToken("t"), func(r *exchange.Request) {
			r.Payload = bytes.Replace(r.Payload, []byte(`"token"`), []byte(`"token":"other","token"`), 1)
		}},
		"an unknown protobuf field": {aboutToken("t"), func(r *exchange.Request) {
			raw, _ := aboutToken("t").Marshal()
			envelope := &runtime.Unknown{Raw: append(raw, 15<<3, 1)}
			envelope.SetGroupVersionKind(typeOf(aboutToken("")))
			r.Payload, _ = runtime.Encode(protobuf.Serializer, envelope)
			r.Header.Set("Content-Type", runtime.ContentTypeProtobuf)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{}, false)
				r.ask(relay, tt.review)
				req := request(relay, tt.review)
				if tt.change != nil {
					tt.change(req)
				}
				if got := r.send(req).Code; got != http.StatusCreated {
					t.Errorf("got %d", got)
				}
				r.wantCalls(t, 2)
			})
		})
	}
}

func TestSpecsThatDifferShareNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type spec = authorizationv1.SubjectAccessReviewSpec
		changes := []func(*spec){
			func(*spec) {},
			func(s *spec) { s.UID = "1" },
			func(s *spec) { s.Groups = []string{"a", "b"} },
			func(s *spec) { s.Groups = []string{"ab"} },
			func(s *spec) { s.Extra = map[string]authorizationv1.ExtraValue{"a": {"b"}} },
			func(s *spec) { s.Extra = map[string]authorizationv1.ExtraValue{"a": nil, "b": nil} },
			func(s *spec) { s.ResourceAttributes.Name = "other" },
			func(s *spec) { s.ResourceAttributes.Version = "v1" },
			func(s *spec) {
				s.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: "a=b"}
			},
			func(s *spec) {
				s.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: "a=b"}
			},
		}
		r := newRig(t, Config{}, false)
		for range 2 {
			for _, change := range changes {
				review := aboutNode("s", "n")
				change(&review.Spec)
				r.ask(relay, review)
			}
			r.wantCalls(t, int32(len(changes)))
		}
	})
}

func TestAReviewWhoseSpecTheApiserverChangesIsNotCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, review := newRig(t, Config{}, false), aboutNode("s", "n")
		r.dropsSelectors = true
		review.Spec.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: "a=b"}
		for range 2 {
			r.ask(relay, review)
			r.ask(relay, aboutNode("s", "n"))
		}
		r.wantCalls(t, 3)
	})
}

func TestSeawallsOwnReviewsEchoNoSelector(t *testing.T) {
	review := aboutNode("s", "n")
	review.Spec.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: "a=b"}
	own := accessQuestion(review.Spec)
	if forAllNodes(own) != nil {
		t.Error("a review with a selector is shared among nodes")
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		r.dropsSelectors = true
		r.ask(relay, aboutNode("s", "n"))
		r.askAccess(t.Context(), own.key, own.basis(), &review.Spec)
		r.ask(relay, review)
		r.wantCalls(t, 3)
	})
}

func TestRBACChangeEvictsFillsInFlightAndIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, review := newRig(t, Config{}, false), aboutNode("s", "n")
		time.AfterFunc(latency/2, func() { r.memory.evict("rbac", onClusterRBAC) })
		for _, step := range []struct {
			pause time.Duration
			calls int32
		}{{0, 1}, {0, 2}, {0, 2}, {firstRepeat, 3}, {ttl, 4}, {0, 4}, {lastRepeat - ttl - firstRepeat, 5}} {
			time.Sleep(step.pause)
			r.ask(relay, review)
			r.wantCalls(t, step.calls)
		}
	})
}

func TestDeletedAccountIsEvictedAsSubjectAndAsCaller(t *testing.T) {
	for uid, calls := range map[string]int32{"uid-scraper": 3, "uid-relay": 3, "uid-other": 1} {
		synctest.Test(t, func(t *testing.T) {
			r, caller := newRig(t, Config{}, false), stagetest.Pod("monitoring", "relay", "p")
			r.ask(caller, aboutToken("t"))
			r.memory.evictAccount(uid)
			r.ask(caller, aboutToken("t")) // the apiserver has not caught up
			r.ask(caller, aboutToken("t"))
			r.wantCalls(t, calls)
		})
	}
}

func TestStaleAnswers(t *testing.T) {
	const window = time.Minute
	for _, tt := range []struct {
		name                    string
		staleFor, tokenFor, age time.Duration
		down                    bool
		want                    int
	}{
		{"within the window", window, time.Hour, ttl + window - time.Second, true, http.StatusCreated},
		{"past the window", window, time.Hour, ttl + window, true, http.StatusServiceUnavailable},
		{"past the token's expiry", window, 2 * ttl, 2 * ttl, true, http.StatusServiceUnavailable},
		{"not asked for", 0, time.Hour, ttl, true, http.StatusServiceUnavailable},
		{"a failure of the caller's making", window, time.Hour, ttl, false, http.StatusServiceUnavailable},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, review := newRig(t, Config{Lifetimes: Lifetimes{StaleFor: tt.staleFor}}, false), aboutToken(expiringIn(tt.tokenFor))
				r.ask(relay, review)
				time.Sleep(tt.age)
				r.down.Store(tt.down)
				req := request(relay, review)
				req.Header.Set("Fail", "1")
				if got := r.send(req).Code; got != tt.want {
					t.Errorf("got %d, want %d", got, tt.want)
				}
			})
		})
	}
}

func TestMissesAreFairBySubject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		together(301, func(i int) {
			node := fmt.Sprint(i % 50)
			if i > 0 {
				r.ask(stagetest.Node(node), aboutNode("flood", fmt.Sprint(i)))
				return
			}
			time.Sleep(time.Second)
			start := time.Now()
			if ok := allowed(r.ask(stagetest.Node(node), aboutNode("calm", node))); !ok || time.Since(start) > 2*latency {
				t.Errorf("the other subject: allowed %v after %v", ok, time.Since(start))
			}
		})
	})
}

func TestInventedSubjectsStarveNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		together(301, func(i int) {
			if i > 0 {
				r.ask(stagetest.Node("noisy"), aboutNode(fmt.Sprint("subject-", i), "noisy"))
				return
			}
			time.Sleep(time.Second)
			start := time.Now()
			if ok := allowed(r.ask(stagetest.Node("calm"), aboutNode("scraper", "calm"))); !ok || time.Since(start) > 3*latency {
				t.Errorf("the other node: allowed %v after %v", ok, time.Since(start))
			}
		})
		if len(r.relayed.clients) != 0 {
			t.Errorf("still counted: %v", r.relayed.clients)
		}
	})
}

func TestFollowerDoesNotTakeAnAnswerThatLapsedInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		go r.ask(relay, aboutToken("t"))
		time.Sleep(latency / 2)
		r.memory.evictAccount("uid-scraper")
		r.ask(relay, aboutToken("t"))
		r.wantCalls(t, 2)
	})
}

func TestANamespacesRBACEvictsOnlyNamespacedAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, clusterWide, namespaced := newRig(t, Config{}, false), aboutNode("s", "n"), aboutNode("s", "n")
		namespaced.Spec.ResourceAttributes.Namespace = "tenant"
		r.ask(relay, clusterWide)
		r.ask(relay, namespaced)
		r.memory.evict("rbac", onAllRBAC)
		r.ask(relay, clusterWide)
		r.wantCalls(t, 2)
		r.ask(relay, namespaced)
		r.wantCalls(t, 3)
	})
}

func TestAHitKeepsToItsAllocations(t *testing.T) {
	const most = 10
	synctest.Test(t, func(t *testing.T) {
		r, req := newRig(t, Config{}, false), request(relay, aboutToken(expiringIn(time.Hour)))
		handler, client := r.Wrap(r.apiserver), httptest.NewRecorder()
		if allocations := testing.AllocsPerRun(1000, func() { handler(client, req) }); allocations > most {
			t.Errorf("a hit makes %v allocations, want at most %d", allocations, most)
		}
		r.wantCalls(t, 1)
	})
}

// A stalledClient notes how long a write could wait for it, which is for ever if zero.
type stalledClient struct {
	*httptest.ResponseRecorder
	patience time.Duration
}

func (c *stalledClient) SetWriteDeadline(deadline time.Time) error {
	if c.Body.Len() == 0 {
		c.patience = time.Until(deadline)
	}
	return nil
}

func TestAClientThatReadsNoReplyIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		for _, step := range []struct{ name, user string }{{"a miss", "kubelet"}, {"a hit", "kubelet"}, {"a repeat", "kubelet"}, {"a refusal", "outsider"}} {
			client := &stalledClient{ResponseRecorder: httptest.NewRecorder()}
			if r.Wrap(r.apiserver)(client, request(stagetest.User(step.user), aboutToken("t"))); client.patience != stall.WriteLimit {
				t.Errorf("%s may be held up for %v", step.name, client.patience)
			}
		}
	})
}
