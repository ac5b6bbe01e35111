// Package proxy is the seawall server: a proxy for kube-apiserver that caches
// reviews and admits requests by priority and fairness.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/identity"
	"seawall.dev/seawall/proxy/internal/reload"
	"seawall.dev/seawall/proxy/internal/upstream"
)

const (
	// warmUpLimit is how long the first clients are kept waiting while seawall
	// learns from the apiserver. It starts regardless, so that it works with
	// every upstream down.
	warmUpLimit   = 2 * time.Second
	shutdownLimit = 10 * time.Second
)

// A Server is one seawall.
type Server struct {
	config    Config
	log       *slog.Logger
	registry  *prometheus.Registry
	watcher   *reload.Watcher
	files     *files
	upstreams *upstream.Set

	parts *parts
	// What the stages need from Run.
	background []func(context.Context)

	ready atomic.Bool
}

// New checks config and reads its files. It does not contact an upstream.
func New(config Config) (*Server, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := &Server{config: config, log: cmp.Or(config.Logger, slog.Default()), registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	s.watcher = reload.NewWatcher(s.log, s.registry)
	var err error
	if s.files, err = loadFiles(&config, s.watcher); err != nil {
		return nil, err
	}
	groups, err := config.upstreamGroups(s.files.kubeconfig().Server)
	if err != nil {
		return nil, err
	}
	s.upstreams = upstream.NewSet(groups, s.files.kubeconfig, s.files.frontProxy, s.log, s.registry)
	s.background = append(s.background, s.watcher.Run, s.upstreams.Run)
	return s, blame("--data-dir", os.MkdirAll(config.DataDir, 0o700))
}

// Run serves until ctx ends, then ends watches cleanly and lets other requests
// finish. Call it once.
func (s *Server) Run(ctx context.Context) error {
	// First, since its lock is what tells of another seawall on the same data.
	state, err := s.openStore()
	if err != nil {
		return err
	}
	defer state.Close()
	s.parts = s.newParts()
	state.Follow(s.enforce)

	failed := make(chan error, 4)
	stopAdmin, err := s.serveAdmin(ctx, state, failed)
	if err != nil {
		return err
	}
	defer stopAdmin()
	var listen net.ListenConfig
	clients, err := listen.Listen(ctx, "tcp", s.config.Listen)
	if err != nil {
		return blame("--listen", err)
	}
	defer clients.Close()
	monitors, err := listen.Listen(ctx, "tcp", s.config.MetricsListen)
	if err != nil {
		return blame("--metrics-listen", err)
	}

	front, monitor := s.frontServer(s.buildChain()), s.monitorServer()
	defer s.startBackground(ctx)()
	go func() { failed <- monitor.Serve(monitors) }()
	defer monitor.Close()

	s.warmUp(ctx)
	go func() { failed <- front.ServeTLS(clients, "", "") }()
	s.ready.Store(true)
	s.log.Info("serving", "listen", clients.Addr().String(), "metrics", monitors.Addr().String(),
		"upstreams", len(s.upstreams.All()), "tokensOnly", s.files.clientCAs == nil, "revision", state.State().Revision.Number, "blocks", len(state.Blocks()))

	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	return errors.Join(err, s.drain(front))
}

// startBackground runs the stages' own work, which outlasts ctx so that
// requests can finish.
func (s *Server) startBackground(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ctx = logr.NewContextWithSlogLogger(ctx, s.log) // client-go logs here
	var tasks sync.WaitGroup
	for _, task := range s.background {
		tasks.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		tasks.Wait()
	}
}

func (s *Server) warmUp(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, warmUpLimit, true, func(context.Context) (bool, error) {
		return s.parts.frontProxy.Current(), nil
	})
}

func (s *Server) drain(front *http.Server) error {
	s.ready.Store(false)
	s.log.Info("shutting down")
	ctx, cancel := context.WithTimeout(context.Background(), shutdownLimit)
	defer cancel()
	front.RegisterOnShutdown(s.parts.watches.Close)
	if front.Shutdown(ctx) != nil {
		s.log.Warn("closing requests that are still open", "after", shutdownLimit.String())
		return front.Close()
	}
	return nil
}

// frontServer has the apiserver's own limits, so that clients behave the same.
func (s *Server) frontServer(chain http.Handler) *http.Server {
	return &http.Server{
		Handler:           chain,
		TLSConfig:         s.files.servingTLS(),
		ConnContext:       identity.ConnContext,
		ReadHeaderTimeout: 32 * time.Second,
		IdleTimeout:       90 * time.Second,
		MaxHeaderBytes:    1 << 20,
		ErrorLog:          s.serverLog(),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          100,
			MaxReadFrameSize:              256 << 10,
			MaxReceiveBufferPerStream:     256 << 10,
			MaxReceiveBufferPerConnection: 4 << 20,
			WriteByteTimeout:              time.Minute,
		},
	}
}
