package proxy

import (
	"cmp"
	"context"
	"net"
)

// listenForPeers takes any free port unless told one, since the others learn it through etcd.
func (s *Server) listenForPeers(ctx context.Context) (net.Listener, error) {
	host, _, _ := net.SplitHostPort(s.config.listenAddresses()[0]) // it has been listened on
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(s.config.PeerListen, net.JoinHostPort(host, "0")))
	if err != nil {
		return nil, blame("--peer-listen", err)
	}
	s.background = append(s.background, func(ctx context.Context) { s.peers.Serve(ctx, listener) })
	return listener, nil
}

// advertised returns where the other replicas reach a listener.
func (s *Server) advertised(listener net.Listener) string {
	address := listener.Addr().String()
	host, port, _ := net.SplitHostPort(address)
	if known, _, err := net.SplitHostPort(s.config.GRPCAdvertiseAddress); err == nil && net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort(known, port)
	}
	return reachable(address)
}
