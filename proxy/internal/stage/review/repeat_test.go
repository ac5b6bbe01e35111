package review

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestARepeatGetsTheSameBytesAndKeepsNoToken(t *testing.T) {
	const token = "a-secret"
	twice := aboutToken(token)
	twice.Spec.Audiences = []string{token}
	for name, tt := range map[string]struct {
		review runtime.Object
		kept   bool
	}{
		"access":                    {aboutNode("s", "n"), true},
		"a token":                   {aboutToken(token), true},
		"a token that stands twice": {twice, false},
		"a large question":          {aboutNode(strings.Repeat("s", maxRepeatSize), "n"), false},
	} {
		for _, accept := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
			synctest.Test(t, func(t *testing.T) {
				r, req := newRig(t, Config{}, false), request(relay, tt.review)
				req.Header.Set("Accept", accept)
				r.send(req)
				hit, again := r.send(req), r.send(req)
				if r.wantCalls(t, 1); again.Body.String() != hit.Body.String() || again.Header().Get("Content-Type") != accept {
					t.Errorf("%s: got %q, and before %q", name, again.Body, hit.Body)
				}
				kept, ok := r.memory.repeats.Get(repeatKey(req))
				if ok != tt.kept || ok && bytes.Contains(append(kept.before[:cap(kept.before)], kept.after...), []byte(token)) {
					t.Errorf("%s in %s: kept %+v", name, accept, kept)
				}
			})
		}
	}
}

func TestARepeatIsIndentedOnlyForAPerson(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		for i, agent := range []string{"kubelet", "kubelet", "curl/8", "curl/8", "kubelet"} {
			req := request(relay, aboutNode("s", "n"))
			req.Header.Set("User-Agent", agent)
			if got := r.send(req).Body.String(); strings.Contains(got, "\n  ") != (agent == "curl/8") {
				t.Errorf("request %d, of %s, got %s", i, agent, got)
			}
		}
	})
}

func TestARepeatNeedsAllThatAHitDoes(t *testing.T) {
	for name, change := range map[string]func(*rig, *exchange.Request){
		"the TTL passes":         func(*rig, *exchange.Request) { time.Sleep(ttl - latency) },
		"the cache is flushed":   func(r *rig, _ *exchange.Request) { r.Flush() },
		"its subject is deleted": func(r *rig, _ *exchange.Request) { r.memory.evictAccount("uid-scraper") },
		"its subject is blocked": func(r *rig, _ *exchange.Request) { r.config.Blocks = blockedUser("scraper") },
		"a stranger asks":        func(_ *rig, req *exchange.Request) { req.Caller = stagetest.User("outsider") },
		"nobody asks":            func(_ *rig, req *exchange.Request) { req.Caller = exchange.Nobody },
		"it impersonates":        func(_ *rig, req *exchange.Request) { req.Header.Set("Impersonate-User", "u") },
		"it is a dry run":        func(_ *rig, req *exchange.Request) { req.URL.RawQuery = "dryRun=All" },
		"it is of another type":  func(_ *rig, req *exchange.Request) { req.Header.Set("Content-Type", runtime.ContentTypeProtobuf) },
		"it is observed":         func(_ *rig, req *exchange.Request) { req.Gate.Observing = true },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{}, false)
			for range 3 {
				if got := r.ask(relay, aboutToken("a-secret")); got.Code != http.StatusCreated {
					t.Fatalf("got %d", got.Code)
				}
			}
			req := request(relay, aboutToken("a-secret"))
			change(r, req)
			if r.send(req); req.Cached || r.memory.repeats.Len() != 1 {
				t.Errorf("when %s, it is cached: %v", name, req.Cached)
			}
		})
	}
}
