package doctor

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/test/bufconn"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/body"
	"seawall.dev/seawall/proxy/internal/stage/forward"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/parse"
)

// A localProxy is the stages that decide who a request is, in front of one upstream.
// It listens in memory, so nobody else can use it to get around a block.
type localProxy struct {
	*http.Server
	listener *bufconn.Listener
}

func (e *environment) startLocalProxy(u *upstream.Upstream) *localProxy {
	const tokens, bufferBytes, bodyBytes = 64, 64 << 10, 16 << 20
	log, upstreams := slog.New(slog.DiscardHandler), e.Upstreams.Only(u)
	queue, registry := pool.Queue{MaxWait: time.Minute, MaxLength: tokens}, prometheus.NewRegistry()
	lookups := window.New(window.Config{AllowedDelay: time.Second, Queue: queue, Now: time.Now}, registry)
	headers := new(frontproxy.FrontProxy) // enough for tokens
	if e.authentication != nil {
		headers = e.authentication.frontProxy
	}
	identifier := &identity.Identifier{
		Levels:       &identity.Levels{Assigned: func() map[string]exchange.Level { return nil }},
		Certificates: &identity.Certificates{Forwardable: headers.Check},
		Tokens:       identity.NewTokens(authenticationv1.NewForConfigOrDie(upstreams.Own()).TokenReviews(), tokens, lookups, log, registry),
		Refused:      func(*exchange.Request, exchange.Reason) {},
	}
	if e.noCertificateUsers() == "" {
		identifier.Certificates.Roots = func() *x509.CertPool { return e.ClientCAs }
	}
	serve := chain.Chain{
		{Name: "identity", Serve: identifier.Wrap},
		{Name: "body", Serve: body.New(bodyBytes, queue).Wrap},
		{Name: "forward", Serve: forward.New(upstreams, headers, log).Wrap},
	}.Handler()
	local := &localProxy{listener: bufconn.Listen(bufferBytes), Server: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.RemoteAddr = "127.0.0.1:0" // for the audit log
			serve(w, parse.Request(r))
		}),
		TLSConfig:   e.ServingTLS.Clone(),
		ConnContext: identity.ConnContext,
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}}
	go func() { _ = local.ServeTLS(local.listener, "", "") }() // until Close
	return local
}

func (local *localProxy) config(c upstream.Credential) *rest.Config {
	config := c.Config()
	config.Host = "https://seawall"
	config.Insecure = true // the server is this process, and its certificate has checks of its own
	config.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return local.listener.DialContext(ctx) }
	return config
}
