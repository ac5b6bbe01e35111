package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/stage/pressure"
)

// A reach is whom a stage may hinder.
type reach int

const (
	// enforced is neither break-glass nor observed, and the last two add observed requests.
	enforced reach = iota
	nobody
	everybody
	ordered
	vital
)

// A provocation brings a stage to act.
type provocation struct {
	configure func(*rig, *Config)
	// provoke returns a request of user that the stage would hinder.
	provoke func(r *rig, user string) *exchange.Request
	// measure is what --observe must record, if anything, unless an operator ordered it.
	measure exchange.Reason
}

const lightGet = "GET /api/v1/namespaces/a/configmaps/c"

func (r *rig) request(user, line string) *exchange.Request {
	return call{user: user, line: line}.request(r.t.Context())
}

func impatient(_ *rig, c *Config) { c.QueueTimeout, c.FirstLoadTimeout = 10*time.Millisecond, 0 }

func behindAHeavyLoad(r *rig, user string) *exchange.Request {
	r.awaitCounts()
	r.fillWindow(user)
	return r.request(user, "GET /api/v1/pods")
}

func aList(r *rig, user string) *exchange.Request { return r.request(user, "GET /api/v1/pods") }

// reaches leaves out those that are enforced. Running out of memory would hinder everyone, and
// the apiserver takes no larger body from anybody.
var reaches = map[string]reach{
	"outcome": nobody, "meter": nobody, "price": nobody, "usage": nobody, "mirror": nobody,
	"parse": everybody, "body": everybody, "blocks": ordered, "review": ordered, "pressure": vital,
}

var provocations = map[string]provocation{
	"outcome": {defaults, func(r *rig, user string) *exchange.Request {
		req := r.request(user, lightGet)
		req.Header.Set("Origin", "https://example.com")
		return req
	}, ""},
	"parse": {defaults, func(r *rig, user string) *exchange.Request {
		req := r.request(user, lightGet)
		req.Header.Set(exchange.HopHeader, "1")
		return req
	}, ""},
	"meter": {defaults, aList, ""},
	"price": {defaults, func(r *rig, user string) *exchange.Request {
		r.send(call{user: user, line: "GET /api/v1/pods"}) // it is now known to be heavy
		return aList(r, user)
	}, ""},
	"usage": {defaults, func(r *rig, user string) *exchange.Request {
		for i := range 300 { // more shapes than a workload has rows
			r.send(call{user: user, line: fmt.Sprintf("GET /api/v1/namespaces/a/kind%d/c", i)})
		}
		return r.request(user, lightGet)
	}, ""},
	"body": {defaults, func(r *rig, user string) *exchange.Request {
		return call{user: user, line: "PUT /api/v1/namespaces/a/configmaps/c", body: strings.Repeat(" ", 4<<20)}.request(r.t.Context())
	}, ""},
	"mirror": {func(_ *rig, c *Config) { c.Mirror = []string{"pods"} }, func(r *rig, user string) *exchange.Request {
		r.await("the catalog", r.parts.apis.KnowsAPIs)
		return r.request(user, "GET /api/v1/namespaces/a/pods?fieldSelector=spec.nodeName=n")
	}, exchange.AnswerMirror},
	"identity": {defaults, func(r *rig, user string) *exchange.Request {
		r.send(call{user: breakGlassUser, line: lightGet}) // a token that was never seen is nobody's
		r.upstream.refusesTokens.Store(true)
		return r.request(user, lightGet)
	}, "token-lookup"},
	"connection": {func(_ *rig, c *Config) { c.MaxConnections = 5 }, func(r *rig, user string) *exchange.Request {
		onNewConnection := func(user string) *exchange.Request {
			conn, err := r.listener.Accept()
			check(r.t, err)
			return call{user: user, line: lightGet}.request(listener.ConnContext(r.t.Context(), tls.Server(conn, nil)))
		}
		for range 4 {
			r.serve(httptest.NewRecorder(), onNewConnection("other"))
		}
		return onNewConnection(user)
	}, "connection-limit"},
	"watches": {func(_ *rig, c *Config) { c.MaxWatchesPerClient = 1 }, func(r *rig, user string) *exchange.Request {
		r.leaveOpen(call{user: user, line: "GET /api/v1/namespaces/" + hang + "/pods?watch=1&resourceVersion=5"})
		return r.request(user, "GET /api/v1/nodes?watch=1&resourceVersion=5")
	}, "watch-limit"},
	"blocks": {defaults, func(r *rig, user string) *exchange.Request {
		r.block("*", time.Hour)
		return r.request(user, lightGet)
	}, "block"},
	"limits": {func(_ *rig, c *Config) { c.ClientQPS, c.ClientBurst = 200, 1 }, func(r *rig, user string) *exchange.Request {
		r.send(call{user: user, line: lightGet})
		return r.request(user, lightGet)
	}, "client-rate"},
	"storm": {defaults, func(r *rig, user string) *exchange.Request {
		r.apply("storms: {minCostPerSecond: 10ms}")
		r.storm(user)
		return r.request(user, "GET /api/v1/pods")
	}, "demote-storm"},
	"rules": {defaults, func(r *rig, user string) *exchange.Request {
		r.apply("rules: [{name: all, match: {}, deny: {}}, {name: low, match: {}, level: lowest}]")
		return r.request(user, lightGet)
	}, "rule-deny"},
	"storage": {func(_ *rig, c *Config) { c.EtcdQuota = 32 << 20 }, func(r *rig, user string) *exchange.Request {
		write := call{user: agent, line: "PUT /api/v1/namespaces/a/configmaps/c", body: strings.Repeat(" ", 20<<10)}
		r.await("its naming", func() bool {
			r.send(write)
			return len(r.parts.storage.Growths()) > 0
		})
		write.user = user
		return write.request(r.t.Context())
	}, "etcd-quota"},
	"upsert": {defaults, func(r *rig, user string) *exchange.Request {
		r.apply("rules: [{name: no-creates, match: {levels: [workloads], verbs: [create]}, deny: {}}]")
		return r.request(user, "PUT /apis/example.com/v1/widgets/w")
	}, "dry-run-first"},
	"pressure": {func(_ *rig, c *Config) { c.MemoryLimit = 1 << 10 }, func(r *rig, user string) *exchange.Request {
		r.await("shedding", func() bool { return r.parts.memory.Severity() == pressure.Critical })
		return r.request(user, "GET /api/v1/pods")
	}, ""},
	"review": {defaults, func(r *rig, user string) *exchange.Request {
		r.block("subject", time.Hour)
		return call{user: user, line: "POST /apis/authorization.k8s.io/v1/subjectaccessreviews", body: `{"apiVersion": "authorization.k8s.io/v1",
			"kind": "SubjectAccessReview", "spec": {"user": "subject", "nonResourceAttributes": {"verb": "get", "path": "/"}}}`}.request(r.t.Context())
	}, "block-review"},
	"sharedlist": {func(r *rig, c *Config) { impatient(r, c); c.ShareLists = true }, behindAHeavyLoad, "share-list"},
	"admission":  {impatient, behindAHeavyLoad, "queue-heavy-loads"},
	"forward": {func(r *rig, c *Config) {
		r.upstream.starting.Store(true)
		c.UpstreamGroups = []string{"for-token-lookups=" + new(fakeUpstream).start(r.t).URL}
	}, func(r *rig, user string) *exchange.Request {
		return r.request(user, lightGet)
	}, ""},
}

func TestOnlyOrdersAndMemoryHinderUnderObserveAndNothingHindersBreakGlass(t *testing.T) {
	for _, stage := range newRig(t, defaults).stages() {
		p, listed := provocations[stage]
		if !listed {
			t.Errorf("the stage %s has no provocation", stage)
			continue
		}
		for _, mode := range []struct {
			name, user string
			observe    bool
		}{{"enforced", agent, false}, {"observed", agent, true}, {"break-glass", breakGlassUser, false}, {"observed break-glass", breakGlassUser, true}} {
			reach := reaches[stage]
			if mode.observe && mode.user == breakGlassUser && reach != ordered {
				continue
			}
			t.Run(stage+"/"+mode.name, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, func(r *rig, c *Config) { p.configure(r, c); c.Observe = mode.observe })
				req, response := p.provoke(r, mode.user), httptest.NewRecorder()
				r.serve(response, req)
				hindered := response.Code/100 != 2 || req.Level != req.CallerLevel || req.Storming
				if hindered != (reach == everybody || reach != nobody && mode.user == agent && (!mode.observe || reach != enforced)) {
					t.Errorf("got %d, refused for %q, placed as %+v", response.Code, req.Refusal, req.Placement)
				}
				if spares := mode.observe && reach != ordered; spares && p.measure != "" && !slices.Contains(req.Spared, p.measure) || !spares && len(req.Spared) > 0 {
					t.Errorf("it was spared %v; the stage's measure is %q", req.Spared, p.measure)
				}
			})
		}
	}
}

func TestALongQueryIsRefusedOnlyWhileEnforcing(t *testing.T) {
	for observe, want := range map[bool]exchange.Reason{false: "bad-query", true: ""} {
		r := newRig(t, func(_ *rig, c *Config) { c.Observe = observe })
		line := lightGet + "?" + strings.Repeat("&", 10_000)
		if req, _ := r.send(call{user: agent, line: line}); req.Refusal != want || slices.Contains(req.Spared, "bad-query") != observe {
			t.Errorf("observing %t, it was refused for %q and spared %v", observe, req.Refusal, req.Spared)
		}
		if req, _ := r.send(call{user: breakGlassUser, line: line}); req.Refusal != "" {
			t.Errorf("break-glass was refused for %q", req.Refusal)
		}
	}
}

var orders = map[exchange.Reason]func(*rig){
	exchange.Blocked:    func(r *rig) { r.block(agent, time.Hour) },
	exchange.LockedDown: func(r *rig) { check(r.t, r.state.StartLockdown(store.Lockdown{Reason: "testing"})) },
}

func observing(_ *rig, c *Config) { c.Observe = true }

// An onRead is an empty body that calls its function when it is read.
type onRead func()

func (f onRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAnOrderStopsAnObservedRequestOnItsWay(t *testing.T) {
	for reason, give := range orders {
		r := newRig(t, observing)
		put := call{user: agent, line: "PUT /api/v1/namespaces/a/configmaps/c", body: "{}"}
		req := put.request(t.Context())
		req.Body = io.NopCloser(io.MultiReader(onRead(func() { give(r) }), req.Body))
		if r.serve(httptest.NewRecorder(), req); req.Refusal != reason {
			t.Errorf("it was refused for %q, want %q", req.Refusal, reason)
		}
		if x := r.explain(put); x.GetMessage() == "" || x.GetObserving() {
			t.Errorf("under a %s, explain says %v", reason, x)
		}
		if x := r.explain(call{user: "a-person", line: lightGet}); !x.GetObserving() {
			t.Errorf("of a bystander, explain says %v", x)
		}
	}
}

func TestAnObservedTokenThatIsNotLookedUpEscapesNoOrder(t *testing.T) {
	for reason, give := range orders {
		r := newRig(t, observing)
		r.upstream.refusesTokens.Store(true)
		r.leaveOpen(call{user: agent, line: "GET /api/v1/namespaces/" + hang + "/pods?watch=1&resourceVersion=5"})
		if give(r); reason == exchange.Blocked {
			r.await("the watch's end", func() bool { return r.parts.watches.Open() == 0 })
		}
		expect := func(user string, want exchange.Reason) {
			t.Helper()
			if req, _ := r.send(call{user: user, line: lightGet}); req.Refusal != want {
				t.Errorf("under a %s, %q was refused for %q, want %q", reason, user, req.Refusal, want)
			}
		}
		expect(agent, exchange.PossiblyBlocked)
		expect("", "")
		r.upstream.refusesTokens.Store(false)
		expect(agent, reason)
		expect("a-person", "")
	}
}
