// Package inspect answers the policy API's questions about the running proxy. It
// is no stage: it only reads them.
package inspect

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy/service"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/admin/history"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/replica"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/storage"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

// tokenMaxAge is how long the apiserver's word on a caller's token is reused.
const tokenMaxAge = 10 * time.Second

// An Inspector implements service.Proxy and service.Previewer.
type Inspector struct {
	Gate   func() exchange.Gate
	Events *service.Events

	Chain chain.Chain
	// Authorizes asks the apiserver whether the caller of a request may make it.
	Authorizes func(*exchange.Request) bool
	// FlushReviews forgets every cached review.
	FlushReviews func()

	APIs       *catalog.Catalog
	Tokens     *identity.Tokens
	Levels     *identity.Levels
	Usage      *usage.Table
	Blocks     *blocks.Enforcer
	Storms     *storm.Guard
	Storage    *storage.Guard
	Upstreams  *upstream.Set
	HeavySeats func(*upstream.Upstream) int
	Copies     Copies
	// CopyKey names the copy that a request would need, unless none could answer it.
	CopyKey func(*exchange.Request) (_ copies.Key, understood bool)
	// Without replicas, Member is nil and Replica, this one's name, is empty.
	Member  *replica.Member
	Replica string
}

func (i *Inspector) ownTop(limit int) *policyv1.TopResponse {
	top := &policyv1.TopResponse{Observing: i.Gate().Observing, Total: new(policyv1.Usage), Mirrors: i.ownMirror()}
	storms, rows := slices.Clone(i.Storms.Storms()), i.Usage.Rows()
	PriceStorms(storms, rows)
	slices.SortFunc(rows, func(a, b usage.Row) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Clients, a.Clients),
			cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Shape.Resource, b.Shape.Resource), cmp.Compare(a.Shape.Verb, b.Shape.Verb))
	})
	for n, row := range rows {
		top.Total.Cost += row.Cost
		top.Total.RequestsPerSecond += row.Requests
		top.Total.RefusalsPerSecond += row.Refusals
		top.Total.BytesPerSecond += row.Bytes
		top.Total.WrittenBytesPerSecond += row.Written
		top.Total.UpstreamErrorsPerSecond += row.Errors
		top.Total.WouldDelayPerSecond += row.WouldDelay
		top.Total.WouldRefusePerSecond += row.WouldRefuse
		top.Total.Watches += uint32(row.Watches)
		results := resultMessages(row.Mirror)
		if addResults(top.Total, results); n < limit {
			top.Usage = append(top.Usage, &policyv1.Usage{
				Workload: exchange.Text(row.Workload), Level: row.Level.String(), Shape: row.Shape.String(),
				Clients: uint32(row.Clients), Watches: uint32(row.Watches), Cost: row.Cost,
				RequestsPerSecond: row.Requests, RefusalsPerSecond: row.Refusals, BytesPerSecond: row.Bytes,
				WrittenBytesPerSecond: row.Written, UpstreamErrorsPerSecond: row.Errors,
				WouldDelayPerSecond: row.WouldDelay, WouldRefusePerSecond: row.WouldRefuse, MirrorResults: results,
				Storm: row.Storming || slices.ContainsFunc(storms, func(s storm.Storm) bool { return s.Workload == row.Workload && s.Shape == row.Shape }),
			})
		}
	}
	for _, s := range storms[:min(len(storms), limit)] {
		top.Storms = append(top.Storms, stormMessage(s))
	}
	growths := i.Storage.Growths()
	for _, g := range growths[:min(len(growths), limit)] {
		top.EtcdGrowths = append(top.EtcdGrowths, growthMessage(g))
	}
	for _, u := range i.Upstreams.All() {
		top.Upstreams = append(top.Upstreams, i.upstreamMessage(u))
	}
	return top
}

// PriceStorms gives each storm the cost of its rows, so that the two are never told apart.
func PriceStorms(storms []storm.Storm, rows []usage.Row) {
	for i := range storms {
		storms[i].Cost = 0
	}
	for _, row := range rows {
		if i := storm.Covering(storms, row.Workload, row.Shape, row.Storming); i >= 0 {
			storms[i].Cost += row.Cost
		}
	}
}

func stormMessage(s storm.Storm) *policyv1.Storm {
	return &policyv1.Storm{
		Workload: exchange.Text(s.Workload), Shape: s.Shape.String(), Clients: uint32(s.Clients), Cost: s.Cost,
		Owner: history.OwnerMessage(s.Owner), Remedy: s.Shape.Remedy(true),
	}
}

func (i *Inspector) upstreamMessage(u *upstream.Upstream) *policyv1.Upstream {
	problem := u.Problem()
	return &policyv1.Upstream{
		Host: u.Host, Group: u.Group, Ready: problem == "", Problem: exchange.Text(problem),
		Requests: uint32(u.Outstanding()), HeavySeats: uint32(i.HeavySeats(u)),
	}
}

// StormPublisher returns what publishes each change of a storm.
func StormPublisher(events *service.Events) func(storm.Storm, storm.Change) {
	return func(s storm.Storm, change storm.Change) {
		event := new(policyv1.WatchEventsResponse)
		switch change {
		case storm.Started:
			event.Event = &policyv1.WatchEventsResponse_StormStarted{StormStarted: stormMessage(s)}
		case storm.OwnerFound:
			event.Event = &policyv1.WatchEventsResponse_StormOwnerFound{StormOwnerFound: stormMessage(s)}
		case storm.Ended:
			event.Event = &policyv1.WatchEventsResponse_StormEnded{StormEnded: stormMessage(s)}
		}
		events.Publish(event)
	}
}

// UpstreamChanged publishes an upstream's new state.
func (i *Inspector) UpstreamChanged(u *upstream.Upstream) {
	i.Events.Publish(&policyv1.WatchEventsResponse{Event: &policyv1.WatchEventsResponse_UpstreamChanged{UpstreamChanged: i.upstreamMessage(u)}})
}

// FlushCache implements service.Proxy.
func (i *Inspector) FlushCache() {
	i.Tokens.Flush()
	i.FlushReviews()
}

// Authenticate implements service.Proxy.
func (i *Inspector) Authenticate(ctx context.Context, token string, source netip.AddrPort) (user.Info, error) {
	caller, refusal := i.Tokens.Authenticate(ctx, token, source.Addr(), tokenMaxAge)
	switch {
	case refusal == nil:
		return &caller.User, nil
	case refusal.Code == http.StatusUnauthorized:
		return nil, status.Error(codes.Unauthenticated, "the apiserver does not accept the bearer token")
	default:
		return nil, status.Error(codes.Unavailable, refusal.Message)
	}
}
