package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"seawall.dev/seawall/proxy/internal/admin/peer"
	"seawall.dev/seawall/proxy/internal/replica"
)

func (c *Config) validatePeers() error {
	if len(c.Peers) == 0 {
		return errors.Join(
			require(len(c.EtcdServers) > 0 || c.PeerListen == "", "--peer-listen needs --etcd-servers or --peers"),
			require(c.PeerAdvertiseAddress == "", "--peer-advertise-address needs --peers"))
	}
	return errors.Join(
		require(len(c.EtcdServers) == 0, "--peers and --etcd-servers are two ways to join replicas; give one"),
		require(c.PolicyFile != "", "--peers needs --policy, since replicas without etcd take their policy from a file"),
		require(c.PeerListen != "", "--peers needs --peer-listen"),
		require(len(c.Peers) <= replica.MaxPeers, fmt.Sprintf("--peers may list at most %d replicas", replica.MaxPeers)),
		require(!slices.ContainsFunc(c.Peers, notDialable), "--peers takes HOST:PORT, with commas between them"),
		require(c.PeerListen == "" || !notDialable(c.peerName()), "--peer-advertise-address must be the HOST:PORT by which --peers lists this replica"),
	)
}

func notDialable(address string) bool {
	host, port, err := net.SplitHostPort(address)
	return err != nil || host == "" || port == "" || net.ParseIP(host).IsUnspecified()
}

func (c *Config) peerName() string { return cmp.Or(c.PeerAdvertiseAddress, c.PeerListen) }

func (s *Server) newPeers() (*peer.Peers, error) {
	if len(s.config.Peers) > 0 {
		return peer.NewSharingKey(s.files.serving, s.ownHistory, func(message []byte) ([]byte, error) { return s.direct.Answer(message) }, s.log), nil
	}
	return peer.New(s.ownHistory, s.log)
}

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
	if len(s.config.Peers) > 0 {
		return s.config.peerName()
	}
	address := listener.Addr().String()
	host, port, _ := net.SplitHostPort(address)
	if known, _, err := net.SplitHostPort(s.config.GRPCAdvertiseAddress); err == nil && net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort(known, port)
	}
	return reachable(address)
}
