package keeper

import (
	"context"
	"errors"
	"math"
	"sync"

	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

var errBadClaim = errors.New("the claim has no such level, or no seats")

// seats has a pool for each upstream that is kept here, while it has claims.
type seats struct {
	mu     sync.Mutex
	config Config
	pools  map[string]*keptPool
}

type keptPool struct {
	*fairqueue.Pool
	claims int
}

func newSeats(config Config) *seats { return &seats{config: config, pools: map[string]*keptPool{}} }

func (s *seats) setShares(shares []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config.Shares = shares
	for _, p := range s.pools {
		p.SetShares(shares)
	}
}

func (s *seats) take(ctx context.Context, claim Claim) (Grant, error) {
	p, err := s.enter(claim)
	if err != nil {
		return Grant{}, err
	}
	// The keeper may be idle itself, so the limit is that of whoever asked last.
	p.SetLimits(fairqueue.Limits{Seats: claim.Seats, PerWorkload: math.MaxInt32})
	full := p.Full()
	seat, err := p.Acquire(ctx, claim.Claim)
	release := sync.OnceFunc(func() {
		seat.Release()
		s.leave(claim.Upstream)
	})
	if err != nil {
		release()
		return Grant{}, err
	}
	return Grant{Waited: full, Release: release}, nil
}

func (s *seats) enter(claim Claim) (*keptPool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if claim.Level < 0 || claim.Level >= len(s.config.Shares) || claim.Seats < 1 {
		return nil, errBadClaim
	}
	p := s.pools[claim.Upstream]
	if p == nil {
		p = &keptPool{Pool: fairqueue.New(fairqueue.Config{Shares: s.config.Shares, MaxQueued: s.config.MaxQueued, MaxWait: s.config.MaxWait})}
		s.pools[claim.Upstream] = p
	}
	p.claims++
	return p, nil
}

func (s *seats) leave(upstream string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pools[upstream]
	p.claims--
	if p.claims == 0 {
		delete(s.pools, upstream)
	}
}
