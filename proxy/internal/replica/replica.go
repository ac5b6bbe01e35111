// Package replica lets replicas tell each other their demand. Each keeps one key in
// etcd under a lease, and watches the others'. No request ever waits for it.
package replica

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/policy/store"
)

const (
	leaseSeconds = 5
	etcdTimeout  = 2 * time.Second
)

// A View is the other replicas at one moment.
type View struct {
	Heard []Report
	// Unheard counts those that may still be serving, though etcd brings no word.
	Unheard int
}

// Config sets up a Member.
type Config struct {
	Client *clientv3.Client
	Prefix string
	Self   store.Peer
	Store  *store.Store
	// Turn acts on a view and returns this replica's report. It is called at
	// ReportInterval, whether or not etcd is there.
	Turn func(View) Report
	// Hear gets each report of the others, once.
	Hear func(_ Report, afterGap bool)
	Log  *slog.Logger
}

// A Member is this replica's part in that.
type Member struct {
	config      Config
	prefix, key string
	outbox      chan Report
	roster      roster

	mu        sync.Mutex
	connected bool
	reports   map[string]Report // by key
}

// New returns a member that knows the peers that the store remembers.
func New(config Config) (*Member, error) {
	prefix := strings.TrimRight(config.Prefix, "/") + "/replicas/1/"
	m := &Member{config: config, prefix: prefix, key: prefix + rand.Text(), outbox: make(chan Report, 1)}
	peers, err := config.Store.Peers()
	m.roster.restore(peers)
	return m, err
}

// View returns the latest reports.
func (m *Member) View() (view View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.connected {
		view.Heard = slices.Collect(maps.Values(m.reports))
	}
	view.Unheard = m.roster.unheard(view.Heard)
	return view
}

// Run takes part until ctx ends.
func (m *Member) Run(ctx context.Context) {
	var turns sync.WaitGroup
	defer turns.Wait()
	turns.Go(func() { wait.NonSlidingUntilWithContext(ctx, m.takeTurn, ReportInterval) })
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := m.attend(ctx)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.connected && ctx.Err() == nil {
			m.config.Log.Warn("lost touch with the other replicas; assuming that they are as busy as this one", "error", err)
		}
		m.connected = false
	}, ReportInterval)
}

func (m *Member) takeTurn(context.Context) {
	view := m.View()
	report := m.config.Turn(view)
	report.Peer = m.config.Self
	select {
	case m.outbox <- report:
	default: // etcd is away, and peers catch up from what is left
	}
	if peers, changed := m.roster.update(view, m.Connected(), m.config.Self); changed {
		if err := m.config.Store.RememberPeers(peers); err != nil {
			m.config.Log.Error("cannot remember the other replicas", "error", err)
		}
	}
}

// Connected reports whether the others are being heard.
func (m *Member) Connected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.connected
}

// attend returns when etcd fails.
func (m *Member) attend(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client := m.config.Client
	joining, joined := context.WithTimeout(ctx, etcdTimeout)
	defer joined()
	lease, err := client.Grant(joining, leaseSeconds)
	if err != nil {
		return err
	}
	alive, err := client.KeepAlive(ctx, lease.ID)
	if err != nil {
		return err
	}
	present, err := client.Get(joining, m.prefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	events := client.Watch(clientv3.WithRequireLeader(ctx), m.prefix, clientv3.WithPrefix(), clientv3.WithRev(present.Header.Revision+1))
	m.mu.Lock()
	m.reports, m.connected = map[string]Report{}, true
	m.mu.Unlock()
	for _, kv := range present.Kvs {
		m.hear(kv)
	}
	for err == nil {
		select {
		case <-ctx.Done():
			return m.publish(context.WithoutCancel(ctx), lease.ID, Report{Peer: m.config.Self, Leaving: true})
		case report := <-m.outbox:
			err = m.publish(context.WithoutCancel(ctx), lease.ID, report)
		case _, open := <-alive:
			if !open && ctx.Err() == nil {
				err = errors.New("the lease ran out")
			}
		case response, open := <-events:
			if (!open || response.Err() != nil) && ctx.Err() == nil {
				err = errors.Join(errors.New("the watch ended"), response.Err())
			}
			for _, event := range response.Events {
				m.hear(event.Kv)
			}
		}
	}
	return err
}

func (m *Member) publish(ctx context.Context, lease clientv3.LeaseID, report Report) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	value, err := json.Marshal(report)
	if err == nil {
		_, err = m.config.Client.Put(ctx, m.key, string(value), clientv3.WithLease(lease))
	}
	return err
}

// hear takes a key with no report, as a deleted one is, for a replica that is gone.
func (m *Member) hear(kv *mvccpb.KeyValue) {
	key := string(kv.Key)
	if key == m.key {
		return
	}
	var report Report
	present := json.Unmarshal(kv.Value, &report) == nil && !report.Leaving
	if report.Leaving {
		m.roster.left(report.Name)
	} else if present {
		m.roster.heard(report.Peer, m.config.Self)
	}
	m.mu.Lock()
	_, known := m.reports[key]
	delete(m.reports, key)
	if present {
		m.reports[key] = report
	}
	m.mu.Unlock()
	if present {
		m.config.Hear(report, !known)
	}
}
