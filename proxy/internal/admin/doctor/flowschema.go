package doctor

import (
	"context"
	"net/http"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
)

// A flow is how Priority and Fairness classified a request. Its response says so,
// which spares seawall a permission to read FlowSchemas.
type flow struct{ schemaUID, levelUID string }

type ownCall struct{ name, method, path string }

var (
	// Every apiserver exempts the first, and gives the second no special place.
	exemptCall   = ownCall{method: http.MethodGet, path: "/readyz"}
	ordinaryCall = ownCall{method: http.MethodGet, path: "/version"}

	// A request is classified before it is read, so the reviews need no body.
	urgentCalls = []ownCall{
		{"token lookups", http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews"},
		{"access reviews", http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews"},
		{"latency probes", http.MethodGet, "/api/v1/namespaces/" + frontproxy.Namespace + "/configmaps/" + frontproxy.ConfigMapName},
	}
)

func (e *environment) flowSchema(ctx context.Context) []Finding {
	f := checkFlowSchema.of("")
	flows := map[ownCall]flow{}
	for _, call := range append([]ownCall{exemptCall, ordinaryCall}, urgentCalls...) {
		found, err := e.flowOf(ctx, call)
		switch {
		case err != nil:
			return []Finding{f.skip("cannot ask for %s: %v", call.path, err)}
		case found == flow{}:
			return []Finding{f.skip("the answer for %s names no FlowSchema, so Priority and Fairness may be off", call.path)}
		}
		flows[call] = found
	}
	var queued []string
	for _, call := range urgentCalls {
		if got := flows[call]; got.levelUID != flows[exemptCall].levelUID && got.schemaUID == flows[ordinaryCall].schemaUID {
			queued = append(queued, call.name)
		}
	}
	if queued != nil {
		return []Finding{f.warn("seawall's %s have no FlowSchema of their own, so they wait behind other users' requests", strings.Join(queued, ", ")).
			remedy("Apply deploy/rbac.yaml, with the user of --kubeconfig as the subject of its FlowSchema.")}
	}
	return []Finding{f.ok("Priority and Fairness sets seawall's own lookups and probes apart")}
}

func (e *environment) flowOf(ctx context.Context, call ownCall) (flow, error) {
	own := e.Upstreams.OwnAt(e.ready[0])
	request, err := http.NewRequestWithContext(ctx, call.method, own.Host+call.path, nil)
	if err != nil {
		return flow{}, err
	}
	response, err := own.Transport.RoundTrip(request)
	if err != nil {
		return flow{}, err
	}
	defer response.Body.Close()
	return flow{
		schemaUID: response.Header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID),
		levelUID:  response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID),
	}, nil
}
