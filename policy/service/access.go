package service

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// These bound the calls in progress of one workload, and of one viewer, whose calls cost far more.
const maxWorkloadCalls, maxViewerCalls = 128, 8

// A principal is an administrator or a workload. A viewer counts as an administrator of the
// methods that are open to it.
type principal struct {
	administrator string
	viewer        bool
	workload      user.Info
}

type principalKey struct{}

func principalOf(ctx context.Context) principal { return ctx.Value(principalKey{}).(principal) }

func authorOf(ctx context.Context, reason string) store.Author {
	return store.Author{Who: principalOf(ctx).administrator, Reason: reason}
}

// CallerOf returns who makes a call to one of the service's servers.
func CallerOf(ctx context.Context) (_ user.Info, source netip.Addr, administrator bool) {
	who := principalOf(ctx)
	if who.workload == nil {
		return &user.DefaultInfo{Name: who.administrator}, sourceOf(ctx).Addr(), true
	}
	return who.workload, sourceOf(ctx).Addr(), false
}

const rateLimitMethod = ratelimitv3.RateLimitService_ShouldRateLimit_FullMethodName

// openToWorkloads includes what grpcurl needs to call Explain.
func openToWorkloads(method string) bool {
	return method == policyv1.PolicyService_Explain_FullMethodName || method == rateLimitMethod ||
		strings.HasPrefix(method, "/grpc.health.") || strings.HasPrefix(method, "/grpc.reflection.")
}

// openToViewers goes by the API's own word that a method changes nothing, so a new one is closed.
func openToViewers(method string) bool {
	name, ours := strings.CutPrefix(method, "/"+policyv1.PolicyService_ServiceDesc.ServiceName+"/")
	if !ours {
		return method != rateLimitMethod && openToWorkloads(method)
	}
	described := policyv1.File_seawall_policy_v1_service_proto.Services().Get(0).Methods().ByName(protoreflect.Name(name))
	return described.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}

// authenticated checks the caller before serve reads any message.
func (a *api) authenticated(method string, serve grpc.StreamHandler) grpc.StreamHandler {
	return func(server any, stream grpc.ServerStream) error {
		who, err := a.admit(stream.Context(), method)
		if err != nil {
			return err
		}
		name, most := who.administrator, maxViewerCalls
		if who.workload != nil {
			name, most = who.workload.GetName(), maxWorkloadCalls
		}
		if who.viewer || who.workload != nil {
			defer a.calls.add(name, -1)
			if a.calls.add(name, 1) > most {
				return status.Errorf(codes.ResourceExhausted, "this caller already has %d calls in progress", most)
			}
		}
		return serve(server, &admittedStream{stream, context.WithValue(stream.Context(), principalKey{}, who)})
	}
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *admittedStream) Context() context.Context { return s.ctx }

type callCounts struct {
	mu         sync.Mutex
	byWorkload map[string]int
}

func (c *callCounts) add(workload string, change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byWorkload[workload] += change
	if c.byWorkload[workload] == 0 {
		delete(c.byWorkload, workload)
	}
	return c.byWorkload[workload]
}

// An authenticatingServer authenticates the caller of every method. Unary ones become streams,
// which are the same on the wire, since gRPC would read an unknown caller's whole message
// before a unary interceptor.
type authenticatingServer struct {
	*grpc.Server
	api *api
}

func (g authenticatingServer) RegisterService(service *grpc.ServiceDesc, implementation any) {
	streams := *service
	streams.Methods, streams.Streams = nil, slices.Clone(service.Streams)
	for _, method := range service.Methods {
		streams.Streams = append(streams.Streams, grpc.StreamDesc{
			StreamName: method.MethodName,
			Handler: func(server any, stream grpc.ServerStream) error {
				response, err := method.Handler(server, stream.Context(), stream.RecvMsg, nil)
				if err != nil {
					return err
				}
				return stream.SendMsg(response)
			},
		})
	}
	for i, stream := range streams.Streams {
		streams.Streams[i].Handler = g.api.authenticated("/"+service.ServiceName+"/"+stream.StreamName, stream.Handler)
	}
	g.Server.RegisterService(&streams, implementation)
}

func (a *api) admit(ctx context.Context, method string) (who principal, err error) {
	if who.administrator, err = a.administrator(ctx); err == nil {
		return who, nil
	}
	if known, ok := errors.AsType[notAdministrator](err); ok {
		switch {
		case method == rateLimitMethod:
			return principal{workload: &user.DefaultInfo{Name: known.CommonName, Groups: known.Organization}}, nil
		case known.viewer && openToViewers(method):
			return principal{administrator: known.CommonName + " (viewer)", viewer: true}, nil
		}
	}
	if token := bearerToken(ctx); token != "" && openToWorkloads(method) {
		who.workload, err = a.Proxy.Authenticate(ctx, token, sourceOf(ctx))
	}
	return who, err
}

func bearerToken(ctx context.Context) string {
	for _, value := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "bearer") {
			return token
		}
	}
	return ""
}

func sourceOf(ctx context.Context) (source netip.AddrPort) {
	if from, ok := peer.FromContext(ctx); ok {
		source, _ = netip.ParseAddrPort(from.Addr.String()) // the socket has none
	}
	return netip.AddrPortFrom(source.Addr().Unmap().WithZone(""), source.Port())
}

// administrator names the caller, or says why it is none.
func (a *api) administrator(ctx context.Context) (string, error) {
	if from, ok := peer.FromContext(ctx); ok {
		switch proof := from.AuthInfo.(type) {
		case localAccount:
			return proof.administrator()
		case credentials.TLSInfo:
			if chain := proof.State.PeerCertificates; len(chain) > 0 {
				return a.verify(chain)
			}
		}
	}
	return "", status.Error(codes.Unauthenticated,
		"this needs a client certificate from --admin-ca-file, or the admin socket; a bearer token can only explain its own requests and spend limits")
}

func (a *api) verify(chain []*x509.Certificate) (string, error) {
	options := x509.VerifyOptions{Roots: a.AdminCAs(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return "", status.Errorf(codes.Unauthenticated, "--admin-ca-file does not accept the client certificate: %v", err)
	}
	subject := chain[0].Subject
	switch {
	case subject.CommonName == "":
		return "", status.Error(codes.Unauthenticated, "the client certificate has no common name to record changes under")
	case !inAny(subject, a.AdminGroups):
		return "", notAdministrator{subject, inAny(subject, a.ViewerGroups)}
	}
	return fmt.Sprintf("%s (certificate)", subject.CommonName), nil
}

func inAny(subject pkix.Name, groups []string) bool {
	return slices.ContainsFunc(subject.Organization, func(group string) bool { return slices.Contains(groups, group) })
}

// A notAdministrator has a valid certificate, but is in none of the admin groups.
type notAdministrator struct {
	pkix.Name
	viewer bool
}

func (o notAdministrator) Error() string {
	if o.viewer {
		return fmt.Sprintf("%q may only view: it is in none of seawall's --admin-groups", o.CommonName)
	}
	return fmt.Sprintf("%q is in none of seawall's --admin-groups or --viewer-groups", o.CommonName)
}

func (o notAdministrator) GRPCStatus() *status.Status {
	return status.New(codes.PermissionDenied, o.Error())
}
