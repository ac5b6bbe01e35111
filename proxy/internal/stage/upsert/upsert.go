// Package upsert finds out whether a PUT or a server-side apply would create its
// object, for which RBAC asks for the verb create too.
//
// Only the apiserver knows, so the caller's own request goes to it once as a dry
// run. That happens only if a rule depends on the answer.
package upsert

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// errorTimeout is how long a client may take to read the error of its dry run.
const errorTimeout = 15 * time.Second

// Rules know what the policy makes of a request, and spend nothing on telling.
type Rules interface {
	// CreatingMatters reports whether other rules would act if the request created.
	CreatingMatters(*exchange.Request) bool
	// Place gives a request its level and group, or returns the rules' refusal.
	Place(*exchange.Request) *status.Refusal
}

// APIs know which are the apiserver's own.
type APIs interface {
	KnowsAPIs() bool
	Local(schema.GroupVersion) bool
}

var apisUnknown = status.Unavailable("no-verdict", "seawall has yet to learn the cluster's APIs, and a rule for this request depends on them. Try again shortly.")

// A Prober is the stage that sends the dry runs.
type Prober struct {
	Rules Rules
	APIs  APIs
	// Send checks, queues and forwards a request.
	Send exchange.Handler
}

// Wrap puts the stage before next.
func (p Prober) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if p.inDoubt(req) && req.Enforce("dry-run-first") && !p.findOut(w, req) {
			return
		}
		next(w, req)
	}
}

func (p Prober) inDoubt(req *exchange.Request) bool {
	if req.Kind != exchange.Write || req.Info.Name == "" || req.Info.Subresource != "" {
		return false
	}
	switch req.Info.Verb {
	case "update":
		return p.Rules.CreatingMatters(req) && !policyinput.NamesUID(req)
	case "patch":
		return strings.Contains(strings.ToLower(req.Header.Get("Content-Type")), "apply-patch") && p.Rules.CreatingMatters(req)
	default:
		return false
	}
}

// findOut sets req.Creates, or answers the client and returns false.
func (p Prober) findOut(w http.ResponseWriter, req *exchange.Request) bool {
	trial := req.WithContext(req.Context())
	switch refusal := p.Rules.Place(trial); {
	case refusal != nil: // whether or not it creates, so it must cost the apiserver nothing
		refusal.Write(w, req)
		return false
	case !p.APIs.KnowsAPIs():
		apisUnknown.Write(w, req)
		return false
	case !p.APIs.Local(schema.GroupVersion{Group: req.Info.APIGroup, Version: req.Info.APIVersion}):
		req.Creates = true // another server might carry out a dry run, so assume the most
		return true
	}
	trial.Request = req.Clone(req.Context())
	trial.URL.RawQuery = strings.TrimSuffix("dryRun=All&"+req.URL.RawQuery, "&")
	trial.Header.Del("Audit-Id")
	p.Send(&errorsOnly{client: w, header: http.Header{}}, trial)
	if trial.Status/100 != 2 { // the client has the error, which the real request would have met too
		req.Status, req.Refusal, req.Queued, req.DelayedBy = trial.Status, trial.Refusal, trial.Queued, trial.DelayedBy
		return false
	}
	req.Creates = trial.Status == http.StatusCreated
	return true
}

// errorsOnly drops a 2xx, and passes any other response on.
type errorsOnly struct {
	client http.ResponseWriter
	header http.Header
	failed bool
}

func (e *errorsOnly) Header() http.Header { return e.header }

func (e *errorsOnly) WriteHeader(code int) {
	e.failed = code/100 != 2
	if e.failed {
		maps.Copy(e.client.Header(), e.header)
		_ = http.NewResponseController(e.client).SetWriteDeadline(time.Now().Add(errorTimeout)) // both protocols support it
		e.client.WriteHeader(code)
	}
}

func (e *errorsOnly) Write(p []byte) (int, error) {
	if e.failed {
		return e.client.Write(p)
	}
	return len(p), nil
}
