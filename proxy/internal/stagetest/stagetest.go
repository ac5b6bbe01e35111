// Package stagetest builds the requests that tests hand to a single stage.
package stagetest

import (
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/stage/parse"
)

// Log discards everything.
var Log = slog.New(slog.DiscardHandler)

// Pod returns a caller with the token of one pod of a service account.
func Pod(namespace, account, pod string) *exchange.Caller {
	name := serviceaccount.MakeUsername(namespace, account)
	return &exchange.Caller{
		User: user.DefaultInfo{Name: name, UID: "uid-" + account, Extra: map[string][]string{serviceaccount.PodNameKey: {pod}}},
		By:   exchange.Token, Credential: credential.OfToken(name + pod), Confirmed: time.Now(),
	}
}

// User returns a caller with a certificate.
func User(name string, groups ...string) *exchange.Caller {
	return &exchange.Caller{
		User: user.DefaultInfo{Name: name, Groups: groups},
		By:   exchange.Certificate, Credential: credential.Sum("certificate", name),
	}
}

// Node returns a kubelet with a certificate.
func Node(name string) *exchange.Caller { return User(exchange.NodeUserPrefix+name, user.NodesGroup) }

// Request returns a request as it is once identified, from a line such as
// "GET /api/v1/pods".
func Request(caller *exchange.Caller, line string) *exchange.Request {
	method, target, _ := strings.Cut(line, " ")
	req := parse.Request(httptest.NewRequest(method, target, nil))
	parse.Describer{Catalog: Catalog{}}.Describe(req)
	req.Caller, req.Client = caller, caller.Client(req.Source.Addr())
	switch {
	case caller.IsNode():
		req.Level = exchange.ControlPlane
	case caller.IsServiceAccount():
		req.Level = exchange.Workloads
	default:
		req.Level = exchange.People
	}
	req.CallerLevel = req.Level
	return req
}

// Serve runs a request and returns its response.
func Serve(handler exchange.Handler, req *exchange.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	defer req.End()
	handler(recorder, req)
	return recorder
}

// Answer returns an end of the chain that responds with code and no body.
func Answer(code int) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		req.Sending()
		req.Responded(&http.Response{StatusCode: code, Header: http.Header{}, Body: http.NoBody})
		w.WriteHeader(code)
	}
}

// Catalog knows nodes to be cluster-scoped and metrics.k8s.io to be aggregated.
type Catalog struct{}

// ClusterScoped implements parse.Catalog.
func (Catalog) ClusterScoped(resource schema.GroupResource) bool { return resource.Resource == "nodes" }

// Aggregated implements parse.Catalog.
func (Catalog) Aggregated(api schema.GroupVersion) bool { return api.Group == "metrics.k8s.io" }

// Priced returns a request that is known to cost cost.
func Priced(caller *exchange.Caller, line string, cost time.Duration) *exchange.Request {
	req := Request(caller, line)
	req.Price.Answer = cost
	return req
}

// Relay ends a chain as the forwarder does, with a 200 whose body is upstream.
func Relay(w http.ResponseWriter, req *exchange.Request, header http.Header, upstream io.Reader) {
	response := &http.Response{StatusCode: http.StatusOK, Header: header, ContentLength: -1, Body: io.NopCloser(upstream)}
	req.Responded(response)
	defer response.Body.Close()
	maps.Copy(w.Header(), header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(struct{ io.Writer }{w}, response.Body)
}

// A SlowClient takes a pause for each write.
type SlowClient struct {
	*httptest.ResponseRecorder
	Pause time.Duration
}

func (c SlowClient) Write(p []byte) (int, error) {
	time.Sleep(c.Pause)
	return c.ResponseRecorder.Write(p)
}
