package proxy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	clientv3 "go.etcd.io/etcd/client/v3"

	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/replica"
	"seawall.dev/seawall/proxy/internal/stage/rules"
)

// joinReplicas takes a nil client for --peers.
func (s *Server) joinReplicas(client *clientv3.Client, state *store.Store, peerAddress string) error {
	gauge := func(name, help string, value func() float64) {
		promauto.With(s.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	self := s.config.self()
	member := replica.New(replica.Config{
		Self: self, Store: state, Log: s.log,
		Turn: func(view replica.View) replica.Report { return s.takeTurn(self, peerAddress, view) },
		Hear: func(report replica.Report, afterGap bool) { s.parts.rules.Hear(report.Spendings, afterGap) },
	})
	s.parts.inspector.Member, s.parts.inspector.Replica = member, self.Name
	gauge("seawall_replicas_peers", "Other replicas that are reporting to this one.", func() float64 { return float64(len(member.View().Heard)) })
	if client == nil {
		s.direct = replica.NewDirect(member, s.config.Peers, s.peers.Exchange)
		s.background = append(s.background, s.direct.Run)
		gauge("seawall_replicas_missing_peers", "Replicas in --peers that are not reporting to this one.", func() float64 { return float64(s.direct.Missing()) })
		return nil
	}
	etcd, err := replica.NewEtcd(member, client, s.config.EtcdPrefix)
	if err != nil {
		return blame("--data-dir", err)
	}
	s.background = append(s.background, etcd.Run)
	gauge("seawall_replicas_unsynced_records", "Changes made here that etcd has yet to get.", func() float64 { return float64(state.Unsynced()) })
	gauge("seawall_replicas_etcd_connected", "1 while the store follows etcd.", func() float64 { return oneIf(state.Connected()) })
	return nil
}

func (c *Config) self() store.Peer {
	if len(c.Peers) > 0 {
		return store.Peer{Name: c.peerName()}
	}
	hostname, _ := os.Hostname() // an address can do without
	_, port, _ := net.SplitHostPort(c.listenAddresses()[0])
	address := cmp.Or(c.GRPCAdvertiseAddress, reachable(c.GRPCListen))
	return store.Peer{Name: cmp.Or(c.GRPCAdvertiseAddress, net.JoinHostPort(hostname, port)), Address: address}
}

// reachable puts the host's name in place of an address that stands for all of its own.
func reachable(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		hostname, _ := os.Hostname() // an address can do without
		return net.JoinHostPort(hostname, port)
	}
	return address
}

// takeTurn gives each stage the other replicas' demand, and collects its own.
func (s *Server) takeTurn(self store.Peer, peerAddress string, view replica.View) replica.Report {
	p := s.parts
	var peers []rules.Peer
	var tallies []replica.Tally
	var endpoints []replica.Endpoint
	busy := map[string]int{}
	for _, report := range view.Heard {
		peers = append(peers, rules.Peer{Spendings: report.Spendings, First: goesFirst(report.Name, self.Name)})
		tallies = append(tallies, report.Tallies...)
		if report.Endpoint != nil {
			endpoints = append(endpoints, *report.Endpoint)
		}
		for _, group := range report.Busy {
			busy[group]++
		}
	}
	s.peers.Know(endpoints)
	report := replica.Report{
		Spendings: p.rules.Report(peers, view.Unheard), Tallies: p.storms.Exchange(tallies),
		Top: p.inspector.SharedTop(), Endpoint: &replica.Endpoint{Address: peerAddress, Key: s.peers.Key()},
	}
	for group, window := range p.windows {
		sharing := busy[group] + view.Unheard
		if s.config.PrivateUpstreams {
			sharing = 0
		}
		if window.Share(len(view.Heard)+view.Unheard, sharing) {
			report.Busy = append(report.Busy, group)
		}
	}
	return report
}

// goesFirst orders replicas the same way everywhere, and differently from time to
// time, so that none is always last.
func goesFirst(a, b string) bool {
	period := time.Now().Unix() / 20
	rankA, rankB := sha256.Sum256(fmt.Append(nil, period, a)), sha256.Sum256(fmt.Append(nil, period, b))
	return slices.Compare(rankA[:], rankB[:]) < 0
}
