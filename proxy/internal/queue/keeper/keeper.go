// Package keeper makes the bound on heavy loads hold across replicas.
//
// One replica keeps each apiserver's seats, and the others ask it for room before a
// heavy load. A seat is an open HTTP/2 request, so one whose replica dies is freed with
// its connection. All agree on the keeper from the reports that they already exchange,
// and a load whose keeper cannot be reached goes on without one.
package keeper

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// shunFor is how long a keeper that could not be reached is not asked again.
const shunFor = 5 * time.Second

// A Peer is a replica that can keep seats.
type Peer struct {
	Address string
	// Key is the public key by which it is known, for as long as it runs.
	Key []byte
}

// A Claim is a heavy load that has a seat in its own replica.
type Claim struct {
	Upstream string
	// Seats is the upstream's limit, as the asking replica has found it.
	Seats int
	fairqueue.Claim
}

// A Grant is room for one load.
type Grant struct {
	// Waited says that the room was not there at once.
	Waited  bool
	Release func()
}

// Config sets up a Keepers.
type Config struct {
	Shares    []int
	MaxQueued int
	MaxWait   time.Duration
	// History returns this replica's for another.
	History func(_ context.Context, since time.Time) ([]byte, error)
	Log     *slog.Logger
}

// Keepers is this replica's part, as one that asks and as one that is asked.
type Keepers struct {
	log      *slog.Logger
	identity identity
	seats    *seats
	client   *client
	history  func(context.Context, time.Time) ([]byte, error)

	mu sync.Mutex
	// peers have the same upstreams, and replicas may have any.
	peers, replicas []Peer
	// agreed says that every other replica is among the peers.
	agreed  bool
	shunned time.Time
}

// New returns keepers that know of no other replica.
func New(config Config) (*Keepers, error) {
	identity, err := newIdentity()
	if err != nil {
		return nil, err
	}
	k := &Keepers{log: config.Log, identity: identity, seats: newSeats(config), history: config.History}
	k.client = newClient(identity, k.trusted, config.MaxWait)
	return k, nil
}

// Key returns what the other replicas must be told to know this one by.
func (k *Keepers) Key() []byte { return k.identity.key }

// SetShares changes each level's part of the seats that are kept here.
func (k *Keepers) SetShares(shares []int) { k.seats.setShares(shares) }

// SetPeers names the other replicas, and says whether that is all of them. It reports
// whether keepers now bound this replica's loads.
func (k *Keepers) SetPeers(peers []Peer, all bool) (kept bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.peers, k.agreed = peers, all
	return k.kept()
}

// Kept reports whether keepers bound this replica's loads at present.
func (k *Keepers) Kept() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.kept()
}

func (k *Keepers) kept() bool { return k.agreed && len(k.peers) > 0 && time.Since(k.shunned) > shunFor }

// Ask waits for room. It fails with fairqueue's errors or ctx's, and never for a fault
// of the keeper.
func (k *Keepers) Ask(ctx context.Context, claim Claim) (Grant, error) {
	unkept := Grant{Release: func() {}}
	keeper, ok := k.keeperOf(claim.Upstream)
	switch {
	case !ok:
		return unkept, nil
	case bytes.Equal(keeper.Key, k.identity.key):
		return k.seats.take(ctx, claim)
	}
	grant, err := k.client.ask(ctx, keeper, claim)
	switch {
	case err == nil, errors.Is(err, fairqueue.ErrFull), errors.Is(err, fairqueue.ErrTimeout):
		return grant, err
	case ctx.Err() != nil:
		return Grant{}, ctx.Err()
	}
	k.shun(keeper, err)
	return unkept, nil
}

// keeperOf ranks the replicas by a hash, so that one's coming or going moves few seats.
func (k *Keepers) keeperOf(upstream string) (Peer, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.kept() {
		return Peer{}, false
	}
	rank := func(p Peer) []byte {
		sum := sha256.Sum256(slices.Concat(p.Key, []byte(upstream)))
		return sum[:]
	}
	all := slices.Concat(k.peers, []Peer{{Key: k.identity.key}})
	return slices.MaxFunc(all, func(a, b Peer) int { return bytes.Compare(rank(a), rank(b)) }), true
}

func (k *Keepers) shun(keeper Peer, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.shunned) > time.Minute {
		k.log.Warn("cannot reach another replica to ask for a heavy seat; dividing the seats instead", "address", keeper.Address, "error", err)
	}
	k.shunned = time.Now()
}
