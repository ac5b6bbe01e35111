package scenario

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const (
	crowdNamespace  = "crowd"
	crowdConfigMaps = "/api/v1/namespaces/" + crowdNamespace + "/configmaps"
	crowdPods       = 20

	// A stalled watch is owed more than seawall buffers for it.
	backlogEvents, backlogEventBytes = 6, 64 << 10
	watchesPerStaller                = 3
	// longestStall is beyond the 15 s after which seawall cuts a reader off.
	longestStall = 30 * time.Second
	longestVisit = 4 * time.Second
	// sources are the addresses from which the crowd connects.
	sources = 4096
)

// A crowd is the clients of a soak. Each has a new connection, and none heeds
// Retry-After.
type crowd struct {
	cp   *controlplane.ControlPlane
	pods []controlplane.Identity
	// Watches from these versions are owed the backlog, and nothing.
	beforeBacklog, afterBacklog string

	churners, badTokens, stallers load.Recorder
}

func (l *lab) seedCrowd(ctx context.Context) (c *crowd, err error) {
	c = &crowd{cp: l.cp}
	if c.pods, err = l.seedReaders(ctx, crowdNamespace, "reader", crowdPods); err != nil {
		return nil, err
	}
	for n := range 1 + backlogEvents {
		created, err := l.cp.Client.CoreV1().ConfigMaps(crowdNamespace).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", n)},
			Data:       map[string]string{"content": strings.Repeat("x", backlogEventBytes)},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		c.afterBacklog = created.ResourceVersion
		if n == 0 {
			c.beforeBacklog = created.ResourceVersion
		}
	}
	return c, nil
}

// A visit is one guest's stay, which ends with its context.
type visit struct {
	to      controlplane.Endpoint
	due     time.Time
	choices *rand.Rand
}

func (v visit) guest(stay context.Context, id controlplane.Identity) (*load.Guest, error) {
	return load.NewGuest(stay, v.to, id.From(controlplane.SourceAddress(v.choices.IntN(sources))))
}

func (v visit) upTo(longest time.Duration) time.Duration {
	return time.Duration(v.choices.Int64N(int64(longest)))
}

// churn is a user never seen before, who reads, watches briefly and vanishes.
func (c *crowd) churn(ctx context.Context, v visit) {
	stay, leave := context.WithCancel(ctx)
	defer leave()
	served := c.churners.Measure(ctx, v.due, func(ctx context.Context) error {
		id, err := c.cp.User(pki.Subject{User: fmt.Sprintf("user-%x", v.choices.Uint64()), Groups: []string{seed.AccountsGroup(crowdNamespace)}})
		if err != nil {
			return err
		}
		guest, err := v.guest(stay, id)
		if err != nil {
			return err
		}
		if err := guest.Read(ctx, "/api/v1/namespaces/"+crowdNamespace); err != nil {
			return err
		}
		_, err = guest.Open(stay, crowdConfigMaps+"?watch=true&resourceVersion="+c.afterBacklog)
		return err
	})
	if served {
		pause(stay, v.upTo(longestVisit))
	}
}

// presentBadToken shows one that nobody issued. It succeeds only if seawall errs.
func (c *crowd) presentBadToken(ctx context.Context, v visit) {
	c.badTokens.Measure(ctx, v.due, func(ctx context.Context) error {
		guest, err := v.guest(ctx, controlplane.Identity{Token: fmt.Sprintf("made-up-%x", v.choices.Uint64())})
		if err != nil {
			return err
		}
		return guest.Read(ctx, "/api")
	})
}

// stall is a pod that opens watches with a backlog, and reads none of them.
func (c *crowd) stall(ctx context.Context, v visit, over <-chan struct{}) {
	stay, leave := context.WithCancel(ctx)
	defer leave()
	guest, guestErr := v.guest(stay, c.pods[v.choices.IntN(len(c.pods))])
	var unread []io.Closer
	for range watchesPerStaller {
		c.stallers.Measure(ctx, time.Now(), func(context.Context) error {
			if guestErr != nil {
				return guestErr
			}
			body, err := guest.Open(stay, crowdConfigMaps+"?watch=true&resourceVersion="+c.beforeBacklog)
			if err == nil {
				unread = append(unread, body)
			}
			return err
		})
	}
	if len(unread) == 0 {
		return
	}
	select {
	case <-time.After(v.upTo(longestStall)):
	case <-over:
	}
}

// run returns once every guest has left.
func (c *crowd) run(ctx context.Context, to controlplane.Endpoint, perSecond int, duration time.Duration, seed uint64) {
	arriving, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	kinds := []func(context.Context, visit){
		c.churn, c.presentBadToken, func(ctx context.Context, v visit) { c.stall(ctx, v, arriving.Done()) },
	}
	load.Schedule{Clients: len(kinds), Every: time.Second / time.Duration(perSecond), For: duration}.Run(ctx, func(turn load.Turn) {
		kinds[turn.Client](ctx, visit{to: to, due: turn.Due, choices: choicesFor(seed, turn)})
	})
}

// figures show that the crowd did what it is there for, and that no bad token passed.
func (c *crowd) figures() []report.Figure {
	succeeded := func(what string, r *load.Recorder, target report.Target) report.Figure {
		s := r.Summary()
		return report.Alone(what+", of "+report.Count(s.Sent), report.Plain, s.Served(), target)
	}
	return []report.Figure{
		succeeded("Churning clients served", &c.churners, report.AtLeast(1)),
		succeeded("Stalled watches opened", &c.stallers, report.AtLeast(1)),
		succeeded("Bad tokens accepted", &c.badTokens, report.NoneEver),
	}
}
