package proxy

import (
	clientv3 "go.etcd.io/etcd/client/v3"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/reload"
	"seawall.dev/seawall/proxy/internal/stage/review"
	"seawall.dev/seawall/proxy/internal/stage/rules"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/watches"
)

// openStore also makes the --policy file a revision, now and when it changes.
func (s *Server) openStore(etcd *clientv3.Client) (*store.Store, error) {
	config := store.Config{Dir: s.config.DataDir, Groups: s.upstreams.Groups()}
	if etcd != nil {
		config.Etcd = &store.Etcd{Client: etcd, Prefix: s.config.EtcdPrefix, Log: s.log}
	}
	state, err := store.Open(config)
	if err != nil || s.config.PolicyFile == "" {
		return state, blame("--data-dir", err)
	}
	author := store.Author{Who: "--policy " + s.config.PolicyFile, Reason: "the file is new or changed"}
	if _, err := reload.Add(s.watcher, "policy", parsed("--policy", s.config.PolicyFile, func(text []byte) (*store.Store, error) {
		return state, state.ApplyFile(string(text), author)
	})); err != nil {
		state.Close()
		return nil, err
	}
	return state, nil
}

// enforce puts a state of the store in force. The store has validated it.
func (s *Server) enforce(state *store.State, _ []store.Change) {
	p := s.parts
	if current := p.policy.Load(); current == nil || current.Revision != state.Revision.Number || current.Policy != state.Policy {
		s.enforcePolicy(state.Policy, state.Revision.Number)
	}
	if err := p.blocks.Set(state); err != nil {
		panic(err)
	}
	// After Set, so that a watch that arrives meanwhile meets one or the other.
	if !s.gate.Observing && p.blocks.Any() {
		p.watches.End("block", watches.All, func(w *watches.Watch) bool { return p.blocks.Hits(w.Sender) })
	}
}

func (s *Server) enforcePolicy(given *policy.Policy, revision uint64) {
	p, groups := s.parts, s.upstreams.Groups()
	if err := given.CheckRoutes(groups); err != nil {
		s.log.Error("ignoring routes to groups that this seawall does not have", "revision", revision, "error", err)
	}
	set, err := rules.NewSet(given, revision, groups)
	if err != nil {
		panic(err)
	}
	p.policy.Store(set)
	p.reviewSeats.SetShares(set.Shares)
	for _, queues := range p.queues {
		queues.SetShares(set.Shares)
	}
	p.reviews.SetLifetimes(review.Lifetimes{
		TTL:      given.ReviewCache.TTL.Or(s.config.ReviewCacheTTL),
		StaleFor: given.ReviewCache.StaleFor.Or(s.config.ReviewCacheStaleFor),
	})
	thresholds := storm.Thresholds{
		Clients:      storm.Defaults.Clients,
		Demand:       given.Storms.MinCostPerSecond.Or(storm.Defaults.Demand),
		ReviewDemand: given.Storms.MinReviewCostPerSecond.Or(storm.Defaults.ReviewDemand),
		QuietTime:    given.Storms.QuietTime.Or(storm.Defaults.QuietTime),
	}
	if given.Storms.MinClients != nil {
		thresholds.Clients = *given.Storms.MinClients
	}
	p.storms.SetThresholds(thresholds)
}
