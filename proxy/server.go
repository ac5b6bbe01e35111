// Package proxy is the seawall server: a proxy for kube-apiserver that caches
// reviews and admits requests by priority and fairness.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/admin/peer"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/reload"
	"seawall.dev/seawall/proxy/internal/replica"
	"seawall.dev/seawall/proxy/internal/stage/connection"
)

// warmUpLimit is how long the first clients are kept waiting while seawall learns
// from the apiserver, and any --peers. It starts regardless, so that it works with every upstream
// down.
const warmUpLimit = 2 * time.Second

// A base is what every part is built from.
type base struct {
	config    Config
	limits    bounds
	observing atomic.Bool
	now       exchange.Clock
	log       *slog.Logger
	registry  *prometheus.Registry
}

func newBase(config Config, log *slog.Logger, now exchange.Clock) *base {
	b := &base{config: config, limits: config.bounds(), now: now, log: log, registry: prometheus.NewRegistry()}
	b.observing.Store(config.Observe)
	return b
}

func (b *base) gate() exchange.Gate { return exchange.Gate{Observing: b.observing.Load()} }

func (b *base) queue() pool.Queue {
	return pool.Queue{MaxWait: b.config.QueueTimeout, FirstLoadWait: b.config.FirstLoadTimeout, MaxLength: b.limits.queued}
}

// A Server is one seawall.
type Server struct {
	*base
	balancers []netip.Prefix
	etcd      *clientv3.Config // nil without --etcd-servers
	watcher   *reload.Watcher
	files     *files
	upstreams *upstream.Set
	peers     *peer.Peers
	direct    *replica.Direct // nil without --peers

	listener *listener.Listener
	parts    *parts
	// background is what Run keeps running.
	background []func(context.Context)

	started, draining atomic.Bool
}

// New checks config and reads its files. It does not contact an upstream.
func New(config Config) (*Server, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	s := &Server{base: newBase(config, cmp.Or(config.Logger, slog.Default()), time.Now)}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	s.watcher = reload.NewWatcher(s.log, s.registry)
	var err error
	if s.files, err = loadFiles(&config, s.watcher); err != nil {
		return nil, err
	}
	if s.upstreams, err = newUpstreams(s.base, s.files, s.watcher); err != nil {
		return nil, err
	}
	if s.etcd, err = s.etcdConfig(); err != nil {
		return nil, err
	}
	if s.peers, err = s.newPeers(); err != nil {
		return nil, err
	}
	if s.balancers, err = config.balancers(); err != nil {
		return nil, err
	}
	s.background = append(s.background, s.watcher.Run, s.upstreams.Run, s.keepBalance)
	return s, blame("--data-dir", os.MkdirAll(config.DataDir, 0o700))
}

// Run serves until ctx ends, then drains: it ends watches cleanly and lets other
// requests finish. Call it once.
func (s *Server) Run(ctx context.Context) (err error) {
	var etcd *clientv3.Client
	if s.etcd != nil {
		if etcd, err = clientv3.New(*s.etcd); err != nil { // it does not wait for a connection
			return blame("--etcd-servers", err)
		}
		defer etcd.Close()
	}
	// Before any listener, since its lock is what tells of another seawall on the same data.
	state, err := s.openStore(etcd)
	if err != nil {
		return err
	}
	defer state.Close()
	auditLog, err := s.openAuditLog()
	if err != nil {
		return err
	}
	defer auditLog.Close()
	if s.listener, err = s.listen(ctx); err != nil {
		return err
	}
	defer s.listener.Close()
	s.assemble(auditLog)
	state.Follow(s.enforce)
	if etcd != nil || len(s.config.Peers) > 0 {
		peers, err := s.listenForPeers(ctx)
		if err != nil {
			return err
		}
		defer peers.Close()
		if err := s.joinReplicas(etcd, state, s.advertised(peers)); err != nil {
			return err
		}
	}

	failed := make(chan error, 4)
	stopAdmin, err := s.serveAdmin(ctx, state, failed)
	if err != nil {
		return err
	}
	defer stopAdmin()
	monitors, err := new(net.ListenConfig).Listen(ctx, "tcp", s.config.MetricsListen)
	if err != nil {
		return blame("--metrics-listen", err)
	}

	front, monitor := s.frontServer(s.handler()), s.monitorServer()
	defer s.startBackground(ctx)()
	go func() { failed <- monitor.Serve(monitors) }()
	defer monitor.Close()

	s.warmUp(ctx)
	go func() { failed <- front.ServeTLS(s.listener, "", "") }()
	s.started.Store(true)
	s.log.Info("serving", "listen", s.listener.Addr().String(), "metrics", monitors.Addr().String(),
		"upstreams", len(s.upstreams.All()), "tokensOnly", s.files.clientCAs == nil, "revision", state.State().Revision.Number, "blocks", len(state.Blocks()),
		"observing", s.observing.Load(),
		"memoryLimit", s.config.MemoryLimit, "maxConnections", s.limits.connections)

	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	return errors.Join(err, s.drain(front))
}

// assemble builds the parts, once there is a listener. auditLog may be nil.
func (s *Server) assemble(auditLog *audit.Log) {
	connections := connection.Stage{Listener: s.listener, Draining: s.draining.Load, NoUpstream: s.noUpstream}
	s.parts = newParts(s.base, s.files, s.upstreams, connections, auditLog)
	s.background = append(s.background, s.parts.tasks...)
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
		return s.parts.frontProxy.Current() && s.parts.apis.KnowsAPIs() && s.parts.apis.Discovered() != nil && (s.direct == nil || s.direct.Missing() == 0), nil
	})
}
