package proxy

import (
	"cmp"

	clientv3 "go.etcd.io/etcd/client/v3"

	"seawall.dev/seawall/internal/policycheck"
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/reload"
	"seawall.dev/seawall/proxy/internal/stage/review"
	"seawall.dev/seawall/proxy/internal/stage/watches"
)

func (s *Server) openStore(etcd *clientv3.Client) (*store.Store, error) {
	config := store.Config{Dir: s.config.DataDir, Groups: s.upstreams.Groups(), FileOnly: len(s.config.Peers) > 0, Log: s.log}
	if etcd != nil {
		config.Etcd = &store.Etcd{Client: etcd, Prefix: s.config.EtcdPrefix, Log: s.log}
	}
	state, err := store.Open(config)
	if err != nil {
		return nil, blame("--data-dir", err)
	}
	s.background = append(s.background, state.Run)
	if err := s.followPolicyFile(state); err != nil {
		state.Close()
		return nil, err
	}
	return state, nil
}

// followPolicyFile makes the --policy file or folder a revision, now and when it changes.
func (s *Server) followPolicyFile(state *store.Store) error {
	if s.config.PolicyFile == "" {
		return nil
	}
	author := store.Author{Who: "--policy " + s.config.PolicyFile, Reason: "the file is new or changed"}
	_, err := reload.Add(s.watcher, "policy", func(files reload.Files) (*store.Store, error) {
		p, document, err := readPolicy(files, s.config.PolicyFile)
		if err == nil {
			err = blame("--policy "+s.config.PolicyFile, state.ApplyFile(document, author))
		}
		if err == nil {
			s.warnOfPolicyFile(p)
		}
		return state, err
	})
	return err
}

// warnOfPolicyFile is all the guard that a file has: refusing it could keep seawall
// from starting. It goes by the flags alone, so that it says the same each time.
func (s *Server) warnOfPolicyFile(p *policy.Policy) {
	cluster := policycheck.Cluster{ControlPlaneUsers: s.config.ControlPlaneUsers, BreakGlassUsers: s.config.BreakGlassUsers}
	found := cluster.Vet(nil, p)
	for _, harm := range found.GetHarms() {
		s.log.Error("WARNING: THE POLICY FILE COULD STOP THE CLUSTER, and is loaded all the same", "file", s.config.PolicyFile, "harm", harm.GetMessage())
	}
	for _, warning := range found.GetWarnings() {
		s.log.Warn("a rule of the policy file may not do what it says", "file", s.config.PolicyFile, "warning", warning.GetMessage())
	}
}

// enforce puts a state of the store in force. The store has validated it.
func (s *Server) enforce(state *store.State, _ []store.Change) {
	p := s.parts
	observing := *cmp.Or(state.Mode.Observing, &s.config.Observe)
	if s.observing.Swap(observing) != observing && observing != s.config.Observe {
		s.log.Warn("a command has set the mode, which overrides --observe until 'seawall mode default'", "observing", observing, "who", state.Mode.Change.Who)
	}
	if current := p.policy.Load(); current == nil || current.Revision != state.Revision.Number || current.Policy != state.Policy {
		s.enforcePolicy(state.Policy, state.Revision.Number)
		if state.Lapsed != nil {
			s.log.Warn("a revision was not confirmed in time, so its fallback is in force", "revision", state.Lapsed.Number, "fallback", state.Revision.Number)
		}
	}
	if err := p.blocks.Set(state); err != nil {
		panic(err)
	}
	// After Set, so that a watch that arrives meanwhile meets one or the other.
	if p.blocks.Any() {
		p.watches.End("block", watches.All, func(w *watches.Watch) bool { return p.blocks.Hits(w.Sender) })
	}
}

func (s *Server) enforcePolicy(given *policy.Policy, revision uint64) {
	p := s.parts
	if err := given.CheckRoutes(p.groups); err != nil {
		s.log.Error("ignoring routes to groups that this seawall does not have", "revision", revision, "error", err)
	}
	set, thresholds, err := p.decideBy(given, revision)
	if err != nil {
		panic(err)
	}
	p.mirror.SetShares(set.Shares)
	p.reviews.SetLifetimes(review.Lifetimes{
		TTL:      given.ReviewCache.TTL.Or(s.config.ReviewCacheTTL),
		StaleFor: given.ReviewCache.StaleFor.Or(s.config.ReviewCacheStaleFor),
	})
	p.mirror.SetThresholds(thresholds.Clients, thresholds.Demand)
}
