package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"net"
	"slices"
	"strings"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/keeper"
	"seawall.dev/seawall/proxy/internal/replica"
)

func (s *Server) newKeepers() (*keeper.Keepers, error) {
	return keeper.New(keeper.Config{Shares: exchange.Shares(), MaxQueued: s.limits.queued, MaxWait: s.config.QueueTimeout, History: s.ownHistory, Log: s.log})
}

// listenForPeers takes any free port unless told one, since the others learn it through etcd.
func (s *Server) listenForPeers(ctx context.Context) (net.Listener, error) {
	host, _, _ := net.SplitHostPort(s.config.listenAddresses()[0]) // it has been listened on
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(s.config.PeerListen, net.JoinHostPort(host, "0")))
	if err != nil {
		return nil, blame("--peer-listen", err)
	}
	s.background = append(s.background, func(ctx context.Context) { s.keepers.Serve(ctx, listener) })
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

// agreeOnKeepers returns what this replica tells the others, and whether keepers now
// bound its loads.
func (s *Server) agreeOnKeepers(address string, view replica.View) (_ *replica.Keeper, kept bool) {
	var names []string
	for _, u := range s.upstreams.All() {
		names = append(names, u.Host)
	}
	slices.Sort(names)
	upstreams := sha256.Sum256([]byte(strings.Join(names, " ")))
	if s.config.PrivateUpstreams {
		upstreams = sha256.Sum256(s.keepers.Key()) // like nobody else's, whatever their names
	}
	var peers, replicas []keeper.Peer
	for _, report := range view.Heard {
		if k := report.Keeper; k != nil {
			peer := keeper.Peer{Address: k.Address, Key: k.Key}
			if replicas = append(replicas, peer); bytes.Equal(k.Upstreams, upstreams[:]) {
				peers = append(peers, peer)
			}
		}
	}
	s.keepers.Know(replicas)
	kept = s.keepers.SetPeers(peers, len(peers) == len(view.Heard) && view.Unheard == 0)
	return &replica.Keeper{Address: address, Key: s.keepers.Key(), Upstreams: upstreams[:]}, kept
}
