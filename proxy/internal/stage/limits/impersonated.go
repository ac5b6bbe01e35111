package limits

import (
	"hash/maphash"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"seawall.dev/seawall/cache"
)

// leftPerTaken is what an impersonated user must leave in the bucket for each request
// that it has lately made.
const leftPerTaken = 0.25

// A sharing divides a client's bucket among the users that it impersonates. The more
// one of them has lately taken, the more it must leave, so the busiest is refused
// while there is still room for the others. A name adds nothing to the bucket, so
// making names up gains nothing.
type sharing struct {
	seed maphash.Seed

	mu sync.Mutex
	// Apart from the buckets, which a flood of names must not push out.
	users *cache.Cache[userKey, *usage]
}

type userKey struct {
	bucket bucketKey
	name   uint64 // a hash, so that no caller's text is kept
}

// A usage counts requests, and forgets them in about the time that refills the bucket.
type usage struct {
	taken float64
	at    time.Time
}

func newSharing(maxUsers int) *sharing {
	return &sharing{seed: maphash.MakeSeed(), users: cache.New[userKey, *usage](maxUsers)}
}

// allow takes one request from bucket for a user, if that is within its share.
func (s *sharing) allow(bucket *rate.Limiter, of bucketKey, name string, now time.Time) bool {
	key := userKey{of, maphash.String(s.seed, name)}
	s.mu.Lock()
	defer s.mu.Unlock()
	u, known := s.users.Get(key)
	if !known {
		u = &usage{at: now}
	}
	refills := max(now.Sub(u.at).Seconds(), 0) * float64(bucket.Limit()) / float64(bucket.Burst())
	taken := u.taken * math.Exp(-refills)
	if bucket.TokensAt(now) < 1+math.Floor(taken*leftPerTaken) || !bucket.AllowN(now, 1) {
		return false
	}
	*u = usage{taken + 1, now}
	if !known {
		s.users.Set(key, u, bucketLifetime)
	}
	return true
}
