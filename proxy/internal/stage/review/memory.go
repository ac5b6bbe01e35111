package review

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
)

const (
	maxAnswerSize = 4 << 10
	maxDeletions  = 1 << 14
	maxPaused     = 1 << 10

	subjectLifetime = time.Hour
	// Seawall can hear of a change before an apiserver acts on it: by moments
	// for RBAC, by the 10 s of its token cache for an account. An answer
	// fetched in between is stale, so each eviction is repeated.
	firstRepeat = time.Second
	lastRepeat  = 15 * time.Second
)

// unknownSubject owns all tokens that were never found good, whatever they claim.
const unknownSubject = "unknown tokens"

// An answer is the status of a review of either kind. It is immutable.
type answer struct {
	stamp
	token  *authenticationv1.TokenReviewStatus
	access *authorizationv1.SubjectAccessReviewStatus
}

// A stamp dates something that the apiserver said.
type stamp struct {
	sent    time.Time
	expires time.Time // of the token it concerns, or zero
	basis   basis
	epoch   uint64 // from before it was sent, so an eviction also discards calls in flight
}

// A basis is what an answer rests on. Namespaces' RBAC is kept apart because
// any tenant can change it at will.
type basis int

const (
	onAccounts basis = iota
	onClusterRBAC
	onAllRBAC

	bases = iota
)

type permissionKey struct {
	credential credential.Digest
	kind       kind
}

// memory holds what the apiserver said, and knows what no longer counts.
type memory struct {
	lifetimes   atomic.Pointer[Lifetimes]
	answers     *cache.Cache[credential.Digest, *answer]
	repeats     *cache.Cache[credential.Digest, *repeat]
	permissions *cache.Cache[permissionKey, stamp]
	subjects    *cache.Cache[credential.Digest, *exchange.Caller]
	deletions   *cache.Cache[string, struct{}]
	paused      *cache.Cache[credential.Digest, struct{}]
	epochs      [bases]epoch
	evictions   *prometheus.CounterVec
}

func newMemory(entries int, registry prometheus.Registerer) *memory {
	return &memory{
		answers:     cache.New[credential.Digest, *answer](entries),
		repeats:     cache.New[credential.Digest, *repeat](entries / 4),
		permissions: cache.New[permissionKey, stamp](entries),
		subjects:    cache.New[credential.Digest, *exchange.Caller](entries),
		deletions:   cache.New[string, struct{}](maxDeletions),
		paused:      cache.New[credential.Digest, struct{}](maxPaused),
		evictions: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_review_evictions_total",
			Help: "Early evictions of cached reviews, by cause: rbac, service-account, flush, policy, or relist after a gap in seawall's watch.",
		}, []string{"cause"}),
	}
}

func (m *memory) ttl() time.Duration      { return m.lifetimes.Load().TTL }
func (m *memory) staleFor() time.Duration { return m.lifetimes.Load().StaleFor }
func (m *memory) lifetime() time.Duration { return m.ttl() + m.staleFor() }

func (m *memory) epoch(b basis) uint64 { return m.epochs[b].number.Load() }

func (m *memory) stamp(b basis, expires time.Time) stamp {
	return stamp{sent: time.Now(), expires: expires, basis: b, epoch: m.epoch(b)}
}

func (m *memory) holds(s stamp, maxAge time.Duration) bool {
	now := time.Now()
	return s.epoch == m.epoch(s.basis) && now.Sub(s.sent) < maxAge && !credential.Lapsed(s.expires, now)
}

func (m *memory) answer(key credential.Digest, maxAge time.Duration) *answer {
	if a, ok := m.answers.Get(key); ok && m.isValid(a, maxAge) {
		return a
	}
	return nil
}

func (m *memory) isValid(a *answer, maxAge time.Duration) bool {
	return m.holds(a.stamp, maxAge) && (a.token == nil || !m.deleted(a.token.User.UID))
}

// keepAnswer stores a, unless it reports a failure. A bad token looks the same
// as an authenticator's outage, so it counts as one.
func (m *memory) keepAnswer(q *question, a *answer) {
	switch {
	case a.access != nil && a.access.EvaluationError == "" && a.access.Size() <= maxAnswerSize:
		m.answers.Set(q.key, a, m.lifetime())
	case a.token != nil && a.token.Authenticated && a.token.Error == "" && a.token.Size() <= maxAnswerSize:
		m.answers.Set(q.key, a, m.lifetime())
		m.subjects.Set(q.key, exchange.Named(a.token.User.Username, a.token.User.Groups...), subjectLifetime)
	}
}

func (m *memory) hasPermission(key permissionKey, maxAge time.Duration) bool {
	s, ok := m.permissions.Get(key)
	return ok && m.holds(s, maxAge)
}

func (m *memory) keepPermission(key permissionKey, s stamp) { m.permissions.Set(key, s, m.lifetime()) }

// subject names the workload that q is about.
func (m *memory) subject(q *question) string {
	if q.access != nil {
		return exchange.Clip(exchange.WorkloadOf(q.access.Spec.User, q.access.Spec.Groups))
	}
	if subject, ok := m.subjects.Get(q.key); ok {
		return exchange.WorkloadOf(subject.User.Name, subject.User.Groups)
	}
	return unknownSubject
}

// claimedSubject returns whom q is about, or nil. For a new token it believes the
// token, so the result may only have q refused.
func (m *memory) claimedSubject(q *question) *exchange.Caller {
	if q.access != nil {
		return exchange.Named(q.access.Spec.User, q.access.Spec.Groups...)
	}
	if subject, ok := m.subjects.Get(q.key); ok {
		return subject
	}
	if name := credential.TokenSubject(q.token.Spec.Token); strings.HasPrefix(name, serviceaccount.ServiceAccountUsernamePrefix) {
		return exchange.Named(name)
	}
	return nil
}

// deleted reports whether uid is that of a service account just deleted.
func (m *memory) deleted(uid string) bool {
	if uid == "" {
		return false
	}
	_, ok := m.deletions.Get(uid)
	return ok
}

// evictAccount voids the account's answers and permissions, and those yet to come
// from an apiserver that has not caught up.
func (m *memory) evictAccount(uid string) {
	m.deletions.Set(uid, struct{}{}, lastRepeat+askTimeout+m.lifetime())
	m.evictions.WithLabelValues("service-account").Inc()
}

func (m *memory) evict(cause string, which ...basis) {
	for _, b := range which {
		m.epochs[b].advance()
	}
	m.evictions.WithLabelValues(cause).Inc()
}

// An epoch ends with each eviction, and again with each repeat of the last one.
type epoch struct {
	number  atomic.Uint64
	mu      sync.Mutex
	repeats [2]*time.Timer
}

func (e *epoch) advance() {
	e.number.Add(1)
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, after := range [...]time.Duration{firstRepeat, lastRepeat} {
		if e.repeats[i] == nil {
			e.repeats[i] = time.AfterFunc(after, func() { e.number.Add(1) })
		} else {
			e.repeats[i].Reset(after)
		}
	}
}
