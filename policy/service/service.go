// Package service serves seawall.policy.v1.
//
// Who may call is decided here, from the admin socket's peer or a client
// certificate, so that no command waits for an apiserver. A workload's bearer token
// is good only for explaining its own requests and for the rate limit service.
package service

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// A Proxy is the running proxy, as the service needs it.
type Proxy interface {
	// Top fills in usage, storms, upstreams and whether it only observes.
	Top(rows int) *policyv1.TopResponse
	// BlockImpact says whom a block of target would hit, if it had force.
	BlockImpact(target store.Target) (_ *policyv1.Impact, needsForce bool)
	LockdownImpact() *policyv1.Impact
	// Explain takes the workload that asks about itself, or nil for an
	// administrator. Its error is a gRPC status.
	Explain(ctx context.Context, request *policyv1.ExplainRequest, workload user.Info) (*policyv1.ExplainResponse, error)
	// Authenticate says whose a token is. Its error is a gRPC status.
	Authenticate(ctx context.Context, token string, source netip.AddrPort) (user.Info, error)
	FlushCache()
	// Replicas returns nil if there are none.
	Replicas() *policyv1.Fleet
}

// A Previewer judges a candidate for the policy against the current one.
type Previewer interface {
	// Vet fills in harms and warnings.
	Vet(current, candidate *policy.Policy) *policyv1.Preview
	// RuleImpacts lists rules that differ, and counts them all.
	RuleImpacts(current, candidate *policy.Policy) (_ []*policyv1.RuleImpact, changed uint32)
}

// Config sets up a Service.
type Config struct {
	Store     *store.Store
	Proxy     Proxy
	Events    *Events
	Previewer Previewer
	// History returns that of all replicas, with every event but the store's changes.
	History func(_ context.Context, since time.Time) (*policyv1.History, error)
	// AwaitPeers waits briefly for a direct fleet to get the changes so far, and names those that did.
	AwaitPeers func(context.Context) []string
	// RateLimits is served beside the policy API. It learns its caller from CallerOf.
	RateLimits ratelimitv3.RateLimitServiceServer
	// An administrator's certificate is from AdminCAs and in one of AdminGroups, and a
	// viewer's in one of ViewerGroups. AdminCAs is needed only by NetworkServer.
	AdminCAs     func() *x509.CertPool
	AdminGroups  []string
	ViewerGroups []string
	Log          *slog.Logger
}

// A Service makes the API's servers.
type Service struct{ api *api }

type api struct {
	policyv1.UnimplementedPolicyServiceServer
	Config
	calls callCounts
}

// New returns a service that logs and publishes each change of the store.
func New(config Config) *Service {
	config.Store.Follow(func(_ *store.State, changes []store.Change) {
		for _, change := range changes {
			config.Log.Info("changed", "action", change.Action, "who", change.Who, "reason", change.Reason)
			config.Events.Publish(&policyv1.WatchEventsResponse{Event: &policyv1.WatchEventsResponse_Change{Change: changeMessage(change)}})
		}
	})
	return &Service{&api{Config: config, calls: callCounts{byWorkload: map[string]int{}}}}
}

// SocketServer returns a server for the listener that ListenSocket returns.
func (s *Service) SocketServer() *grpc.Server {
	return s.server(socketCredentials{local.NewCredentials()})
}

// NetworkServer returns a server for TCP. Its TLS configuration should request
// client certificates, which are verified on each call.
func (s *Service) NetworkServer(config *tls.Config) *grpc.Server {
	return s.server(credentials.NewTLS(config))
}

func (s *Service) server(transport credentials.TransportCredentials) *grpc.Server {
	server := authenticatingServer{api: s.api, Server: grpc.NewServer(
		grpc.Creds(transport),
		grpc.MaxRecvMsgSize(policy.MaxSize+64<<10),
		grpc.WaitForHandlers(true),
		grpc.MaxHeaderListSize(64<<10),
		grpc.MaxConcurrentStreams(100),
		grpc.ConnectionTimeout(10*time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 5 * time.Minute, Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	)}
	policyv1.RegisterPolicyServiceServer(server, s.api)
	ratelimitv3.RegisterRateLimitServiceServer(server, s.api.RateLimits)
	healthy := health.NewServer()
	healthy.SetServingStatus(policyv1.PolicyService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)
	healthv1.RegisterHealthServer(server, healthy)
	reflection.Register(server)
	return server.Server
}

// statusOf gives an error of the store its code.
func statusOf(err error) error {
	code := codes.Internal
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNeedsForce), errors.Is(err, store.ErrFileOnly):
		code = codes.FailedPrecondition
	case errors.Is(err, store.ErrInvalid):
		code = codes.InvalidArgument
	case errors.Is(err, store.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, store.ErrConflict):
		code = codes.Aborted
	case errors.Is(err, store.ErrUnavailable):
		code = codes.Unavailable
	}
	return status.Error(code, err.Error())
}
