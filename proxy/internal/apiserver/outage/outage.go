// Package outage keeps what the apiservers last said of a few users, so that the mirror can answer
// those while no apiserver does. It says no to everything while one answers.
package outage

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	refreshInterval, refreshTimeout = 30 * time.Second, 20 * time.Second
	// shortlyBefore is the most by which keys and an allow may be older than a copy's last proof.
	shortlyBefore = time.Minute
)

// Config sets up a Memory.
type Config struct {
	// For is how long after a copy's last proof it may answer.
	For       time.Duration
	Users     []string
	Resources []schema.GroupResource
	Client    kubernetes.Interface
	// Gone reports whether no apiserver answers.
	Gone func() bool
	// Audiences returns the apiservers', or nothing if they are not known.
	Audiences func() []string
	// TokenOf returns the one by which a request's caller is known.
	TokenOf func(*exchange.Request) string
	// Deleted reports whether the service account of a UID is known to be.
	Deleted func(uid string) bool
	Log     *slog.Logger
}

// A Memory is safe for concurrent use.
type Memory struct {
	config Config

	mu     sync.Mutex
	issuer issuer
	// allowed has when the apiserver was last asked, if it said yes.
	allowed  map[permission]time.Time
	reviewed bool
}

// A permission is for all namespaces.
type permission struct {
	user, verb string
	resource   schema.GroupResource
}

// New returns a memory that needs Run.
func New(config Config) *Memory { return &Memory{config: config, allowed: map[permission]time.Time{}} }

// Run keeps it current until ctx ends.
func (m *Memory) Run(ctx context.Context) {
	logRate := rate.Sometimes{Interval: 10 * time.Minute}
	var due time.Time
	announced := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !m.config.Gone() && time.Now().After(due) {
			ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
			defer cancel()
			err := errors.Join(m.fetchIssuer(ctx), m.review(ctx))
			if due = time.Now().Add(refreshInterval); err != nil {
				due = time.Now().Add(refreshInterval / 3)
				logRate.Do(func() { m.config.Log.Warn("cannot prepare for an outage; see deploy/rbac-mirror.yaml", "error", err) })
			}
		}
		if !announced && m.prepared() {
			announced = true
			m.config.Log.Info("prepared for an outage", "users", m.config.Users)
		}
	}, time.Second)
}

func (m *Memory) prepared() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reviewed && len(m.allowed) > 0 && m.issuer.Name != "" && len(m.config.Audiences()) > 0
}

func (m *Memory) review(ctx context.Context) error {
	for _, name := range m.config.Users {
		for _, resource := range m.config.Resources {
			for _, verb := range []string{"list", "watch"} {
				asked := time.Now()
				review, err := m.config.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
					Spec: authorizationv1.SubjectAccessReviewSpec{
						User: name, Groups: append(groupsOf(name), user.AllAuthenticated),
						ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource},
					},
				}, metav1.CreateOptions{})
				if err != nil {
					return err
				}
				m.mu.Lock()
				if delete(m.allowed, permission{name, verb, resource}); review.Status.Allowed {
					m.allowed[permission{name, verb, resource}] = asked
				}
				m.mu.Unlock()
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reviewed = true
	return nil
}

func groupsOf(name string) []string {
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil {
		return serviceaccount.MakeGroupNames(namespace)
	}
	return nil
}

// Holds reports whether a copy that was last proved at some moment may answer at present.
func (m *Memory) Holds(proved time.Time) bool {
	return time.Since(proved) <= m.config.For && m.config.Gone()
}

// Allows returns the caller of a LIST or a watch that such a copy may answer, or nil.
func (m *Memory) Allows(req *exchange.Request, proved time.Time) *exchange.Caller {
	caller, oldest := req.Caller, proved.Add(-shortlyBefore)
	if !m.Holds(proved) {
		return nil
	}
	if caller.By == exchange.Token {
		if caller = m.verify(m.config.TokenOf(req), oldest); caller == nil || caller.User.Name != req.Caller.User.Name {
			return nil
		}
	}
	m.mu.Lock()
	asked := m.allowed[permission{caller.User.Name, req.Info.Verb, schema.GroupResource{Group: req.Info.APIGroup, Resource: req.Info.Resource}}]
	m.mu.Unlock()
	groups := caller.Groups()
	// The review was for those groups. A kubelet would stop the pods that an old copy lacks.
	if !asked.After(oldest) || slices.Contains(groups, user.NodesGroup) ||
		slices.ContainsFunc(groupsOf(caller.User.Name), func(group string) bool { return !slices.Contains(groups, group) }) {
		return nil
	}
	return caller
}
