package proxy

import (
	"context"
	"net"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"

	"seawall.dev/seawall/policy/service"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/admin/envoyrls"
)

// maxAdminConnections bounds --grpc-listen. The admin socket has no bound, so
// strangers who use these up cannot keep an operator out.
const maxAdminConnections = 1024

// serveAdmin starts the policy API on the admin socket, and on --grpc-listen.
func (s *Server) serveAdmin(ctx context.Context, state *store.Store, failed chan<- error) (stop func(), _ error) {
	api := service.New(service.Config{
		Store: state, Proxy: s.parts.inspector, Previewer: s.parts.inspector, Events: s.parts.inspector.Events, History: s.wholeHistory,
		RateLimits: &envoyrls.Service{Rules: s.parts.rules, Blocks: s.parts.blocks, Levels: s.parts.levels, Gate: s.gate},
		AdminCAs:   s.files.adminCAs, AdminGroups: s.config.AdminGroups, ViewerGroups: s.config.ViewerGroups, AwaitPeers: s.direct.Await, Log: s.log,
	})
	s.background = append(s.background, api.Run)
	socket, err := service.ListenSocket(s.config.DataDir)
	if err != nil {
		return nil, blame("--data-dir", err)
	}
	servers := map[*grpc.Server]net.Listener{api.SocketServer(): socket}
	if s.config.GRPCListen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.config.GRPCListen)
		if err != nil {
			socket.Close()
			return nil, blame("--grpc-listen", err)
		}
		servers[api.NetworkServer(s.files.servingTLS())] = netutil.LimitListener(listener, maxAdminConnections)
	}
	for server, listener := range servers {
		go func() { failed <- server.Serve(listener) }()
	}
	return func() {
		for server, listener := range servers {
			server.Stop()
			listener.Close() // in case Serve has yet to take it
		}
	}, nil
}
