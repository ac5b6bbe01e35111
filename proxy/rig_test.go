package proxy

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/keyutil"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	breakGlassUser = "on-call"
	// hang, as a request's namespace or label selector, has the upstream keep it open.
	hang      = "hang"
	listBytes = 600_000 // just heavy
)

// A rig is a whole server on a clock of its own, with no socket for clients. Its
// upstream stands in for the faults that these tests need.
type rig struct {
	*Server
	t        *testing.T
	state    *store.Store
	upstream *fakeUpstream
	serve    exchange.Handler
	ahead    atomic.Int64
}

// A fakeUpstream takes a token for the name of its user.
type fakeUpstream struct {
	starting, refusesTokens atomic.Bool
	lists, accessReviews    atomic.Int32
	received                atomic.Int64
	hanging                 chan struct{}
}

func (f *fakeUpstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	f.received.Add(int64(len(body)))
	if !strings.HasSuffix(r.URL.Path, "reviews") {
		f.answer(w, r)
		return
	}
	sent, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	switch review := sent.(type) {
	case *authenticationv1.TokenReview:
		if f.refusesTokens.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		review.Status.Authenticated, review.Status.User.Username = true, review.Spec.Token
		review.Status.User.Groups = exchange.Named(review.Spec.Token).Groups()
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(review)
	case *authorizationv1.SubjectAccessReview:
		f.accessReviews.Add(1)
		review.Status.Allowed = true
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(review)
	}
}

func (f *fakeUpstream) answer(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/readyz" && f.starting.Load():
		w.WriteHeader(http.StatusInternalServerError)
	case r.URL.Path == "/metrics":
		_, _ = fmt.Fprintf(w, "apiserver_storage_objects{resource=\"pods\"} %d\n", listBytes/4000)
		_, _ = fmt.Fprintf(w, "apiserver_storage_size_bytes %d\n", 30<<20+f.received.Load())
		_, _ = io.WriteString(w, "go_sched_gomaxprocs_threads 2\n") // so its window stays at one core
	case strings.Contains(r.URL.Path, "/namespaces/"+hang+"/"):
		f.hanging <- struct{}{}
		<-r.Context().Done()
	case strings.HasSuffix(r.URL.Path, "/apiservices") && r.URL.Query().Has("watch"):
		w.WriteHeader(http.StatusBadRequest)
	case strings.HasSuffix(r.URL.Path, "/apiservices"):
		_, _ = io.WriteString(w, `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIServiceList", "items": [{"spec": {"version": "v1"}}]}`)
	case r.URL.Path == "/api/v1/pods":
		f.lists.Add(1)
		_, _ = w.Write(make([]byte, listBytes))
	default:
		_, _ = io.WriteString(w, "{}")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testConfig(t *testing.T, upstream *httptest.Server) Config {
	t.Helper()
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		check(t, os.WriteFile(path, content, 0o600))
		return path
	}
	serving := upstream.TLS.Certificates[0] // any pair will do
	key, err := keyutil.MarshalPrivateKeyToPEM(serving.PrivateKey)
	check(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: serving.Certificate[0]})
	config := DefaultConfig()
	config.DataDir, config.Logger, config.BreakGlassUsers, config.UpstreamRamp = dir, stagetest.Log, []string{breakGlassUser}, 0
	config.TLSCertFile, config.TLSPrivateKeyFile = file("tls.crt", certificate), file("tls.key", key)
	config.Kubeconfig = file("kubeconfig", fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}], "users": [{"name": "u", "user": {"token": "seawall"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "certificate-authority": %q}}]}`, upstream.URL, config.TLSCertFile))
	return config
}

func (f *fakeUpstream) start(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(f)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server
}

// newRig has adjust change the rig and its configuration before the server is made.
func newRig(t *testing.T, adjust func(*rig, *Config)) *rig {
	t.Helper()
	r := &rig{t: t, upstream: &fakeUpstream{hanging: make(chan struct{}, 100)}}
	config := testConfig(t, r.upstream.start(t))
	adjust(r, &config)
	var err error
	r.Server, err = New(config)
	check(t, err)
	start := time.Now()
	r.now = func() time.Time { return start.Add(time.Duration(r.ahead.Load())) }
	r.state, err = r.openStore(nil)
	check(t, err)
	t.Cleanup(func() { r.state.Close() })
	r.listener = listener.New(stagetest.Pipes{}, listener.Config{MaxConnections: r.limits.connections}, r.registry)
	r.assemble(nil)
	r.state.Follow(r.enforce)
	serve := r.parts.chain.Handler()
	r.serve = func(w http.ResponseWriter, req *exchange.Request) {
		req.Gate = r.gate()
		serve(w, req)
	}

	// The storm guard is left to be called, so that it judges at known moments.
	r.background = []func(context.Context){r.upstreams.Run, r.parts.memory.Run, r.parts.storage.Run, func(ctx context.Context) {
		r.parts.apis.Follow(ctx, r.upstreams.Own(), r.log)
	}}
	t.Cleanup(r.startBackground(t.Context()))
	r.await("the first probe", func() bool { return r.upstreams.In(exchange.DefaultGroup)[0].Ready() != r.upstream.starting.Load() })
	if config.ShareLists {
		r.await("the catalog", r.parts.apis.KnowsAPIs)
	}
	return r
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	if wait.PollUntilContextTimeout(r.t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		r.t.Fatalf("gave up waiting for %s", what)
	}
}

func (r *rig) advance(d time.Duration) { r.ahead.Add(int64(d)) }

func (r *rig) apply(document string) {
	r.t.Helper()
	_, _, err := r.state.Apply(r.t.Context(), "apiVersion: seawall.dev/v1alpha1\nkind: Policy\n"+document, store.Author{Who: "test"}, store.ApplyOptions{})
	check(r.t, err)
}

// block refuses a user for a while, by the rig's clock.
func (r *rig) block(user string, duration time.Duration) {
	r.t.Helper()
	block, err := store.NewBlock(store.Target{Kind: store.User, Name: user}, duration, true, store.Author{Who: "test", Reason: "testing"})
	check(r.t, err)
	block.Expires = r.now().Add(duration)
	check(r.t, r.state.AddBlock(block))
}

// A call is a request that can be both sent and explained.
type call struct {
	user, line, body string
	// client picks its source address.
	client int
}

func (c call) source() string { return fmt.Sprint("192.0.2.", c.client) }

func (c call) request(ctx context.Context) *exchange.Request {
	method, target, _ := strings.Cut(c.line, " ")
	r := httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(c.body))
	r.RemoteAddr = c.source() + ":0"
	r.Header.Set("Content-Type", "application/json")
	if c.user != "" {
		r.Header.Set("Authorization", "Bearer "+c.user)
	}
	return parse.Request(r)
}

func (r *rig) send(c call) (*exchange.Request, *httptest.ResponseRecorder) {
	req, response := c.request(r.t.Context()), httptest.NewRecorder()
	r.serve(response, req)
	return req, response
}

// leaveOpen sends a call in the namespace hang, and returns once the upstream has it.
func (r *rig) leaveOpen(c call) {
	var done sync.WaitGroup
	done.Go(func() {
		defer func() { _ = recover() }() // it ends by an abort
		r.send(c)
	})
	r.t.Cleanup(done.Wait)
	<-r.upstream.hanging
}

func (r *rig) explain(c call) *policyv1.ExplainResponse {
	r.t.Helper()
	method, target, _ := strings.Cut(c.line, " ")
	x, err := r.parts.inspector.Explain(r.t.Context(), &policyv1.ExplainRequest{User: c.user, Method: method, Path: target, Body: c.body, Source: c.source()}, nil)
	check(r.t, err)
	return x
}

// storm has twenty clients of a user list all pods until that is named.
func (r *rig) storm(user string) {
	for range 3 {
		for client := range 20 {
			r.send(call{user: user, line: "GET /api/v1/pods", client: client})
		}
		r.advance(10 * time.Millisecond)
	}
	r.parts.storms.Judge()
}

func (r *rig) awaitCounts() {
	r.await("object counts", func() bool { return r.parts.apis.Size(schema.GroupResource{Resource: "pods"}).Counted })
}

// fillWindow has some users' workloads take all of it, until release is called.
func (r *rig) fillWindow(users ...string) (release func()) {
	var seats []*fairqueue.Seat
	for _, user := range users {
		level, _ := r.parts.levels.OfCaller(exchange.Named(user))
		seat, _ := r.parts.windows[exchange.DefaultGroup].Force(fairqueue.Claim{Level: int(level), Workload: user})
		seats = append(seats, seat)
	}
	return func() {
		for _, seat := range seats {
			seat.Release()
		}
	}
}
