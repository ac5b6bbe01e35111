package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stage/parse"
)

// Explain implements service.Proxy.
func (i *Inspector) Explain(ctx context.Context, r *policyv1.ExplainRequest, workload user.Info) (*policyv1.ExplainResponse, error) {
	described, err := requestOf(ctx, r)
	if err != nil {
		return nil, grpcstatus.Error(codes.InvalidArgument, err.Error())
	}
	var candidate *policy.Policy
	if r.GetCandidate() != "" {
		if candidate, _, err = policy.Join(policy.Source{Name: "the candidate", Text: []byte(r.GetCandidate())}); err != nil {
			return nil, grpcstatus.Error(codes.InvalidArgument, err.Error())
		}
	}
	described.Caller = callerOf(r, workload)
	explain := func(hideCost bool) (*exchange.Request, *status.Refusal) {
		req := described.WithContext(ctx)
		return req, i.Chain.Explain(req, &exchange.Explanation{HideCost: hideCost, AssumeStorm: r.GetStorm(), Candidate: candidate})
	}
	// A cost tells how large a collection is, and so would a rule that matches on it.
	req, refusal := explain(workload != nil)
	switch {
	case workload == nil:
	case refusal != nil && refusal.Reason.Ordered():
		req.Explanation.CostReason = "not shown to a caller who is refused"
	case !i.authorizes(req):
		req.Explanation.CostReason = "not shown, because the apiserver did not say that the caller may make this request; rules saw the cost of a GET"
	default:
		req, refusal = explain(false)
	}
	x := i.explanationOf(req, refusal)
	if refusal == nil {
		i.explainMirror(x, req, workload != nil)
	}
	return x, nil
}

// authorizes asks at the caller's own level, whatever rules made of the request.
func (i *Inspector) authorizes(req *exchange.Request) bool {
	asker := req.WithContext(req.Context())
	asker.Level = asker.CallerLevel
	return i.Authorizes(asker)
}

func (i *Inspector) explanationOf(req *exchange.Request, refusal *status.Refusal) *policyv1.ExplainResponse {
	reasons := req.Explanation
	x := &policyv1.ExplainResponse{
		User: exchange.Text(req.Caller.User.Name), Shape: req.Shape().String(), Storm: req.Storming,
		Level: req.Level.String(), LevelReason: reasons.LevelReason, CostReason: reasons.CostReason,
		UpstreamGroup: req.Group, Revision: reasons.Revision, Candidate: reasons.Candidate != nil,
	}
	x.Verdict, x.Message = verdictOf(refusal)
	x.Observing = i.Gate().Observing && (refusal == nil || !refusal.Reason.Ordered())
	if cost := req.Cost(); !reasons.HideCost {
		x.Cost, x.Heavy = durationpb.New(cost), cost >= exchange.HeavyCost
	}
	if x.Heavy || x.Storm {
		x.Remedy = req.Shape().Remedy(x.Storm)
	}
	for _, rule := range reasons.Rules {
		x.Rules = append(x.Rules, &policyv1.RuleMatch{Name: rule.Name, Actions: rule.Actions, Observe: rule.Observe})
	}
	return x
}

func requestOf(ctx context.Context, r *policyv1.ExplainRequest) (*exchange.Request, error) {
	target, err := url.ParseRequestURI(r.GetPath())
	if err != nil || !strings.HasPrefix(r.GetPath(), "/") {
		return nil, errors.New("the path must be an API path with any query, as in /api/v1/pods?limit=500")
	}
	method := strings.ToUpper(cmp.Or(r.GetMethod(), http.MethodGet))
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions:
	default:
		return nil, fmt.Errorf("the method is %.20q, but must be an HTTP method; a LIST or a watch is a GET", r.GetMethod())
	}
	described := &http.Request{Method: method, URL: target, Header: http.Header{
		"User-Agent": {r.GetUserAgent()}, "Accept": {r.GetAccept()}, "Content-Type": {"application/json"},
	}}
	if r.GetSource() != "" {
		source, err := netip.ParseAddr(r.GetSource())
		if err != nil {
			return nil, fmt.Errorf("the source is %.60q, but must be an IP address", r.GetSource())
		}
		described.RemoteAddr = netip.AddrPortFrom(source, 0).String()
	}
	req := parse.Request(described.WithContext(ctx))
	req.Payload = []byte(r.GetBody())
	return req, nil
}

func callerOf(r *policyv1.ExplainRequest, workload user.Info) *exchange.Caller {
	switch {
	case workload != nil:
		return &exchange.Caller{By: exchange.Token, User: user.DefaultInfo{
			Name: workload.GetName(), UID: workload.GetUID(), Groups: workload.GetGroups(), Extra: workload.GetExtra(),
		}}
	case r.GetUser() == "" && len(r.GetGroups()) == 0, r.GetUser() == user.Anonymous:
		return exchange.Nobody
	}
	caller := exchange.Named(r.GetUser(), r.GetGroups()...)
	caller.By = exchange.Certificate // so that the break-glass group counts
	return caller
}

func verdictOf(refusal *status.Refusal) (_ policyv1.Verdict, message string) {
	switch {
	case refusal == nil:
		return policyv1.Verdict_VERDICT_ADMITTED, ""
	case refusal.Reason == exchange.Blocked:
		return policyv1.Verdict_VERDICT_BLOCKED, refusal.Message
	case refusal.Reason == exchange.LockedDown:
		return policyv1.Verdict_VERDICT_LOCKED_DOWN, refusal.Message
	case refusal.Code != http.StatusTooManyRequests:
		return policyv1.Verdict_VERDICT_DENIED, refusal.Message
	default:
		return policyv1.Verdict_VERDICT_LIMITED, refusal.Message
	}
}
