package replica

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
)

const etcdTimeout = 2 * time.Second

// An Etcd carries reports: each replica keeps one key under a lease, and watches the others'.
type Etcd struct {
	*Member
	client      *clientv3.Client
	prefix, key string
	outbox      chan Report
}

// NewEtcd also has the member know the peers that its store remembers.
func NewEtcd(m *Member, client *clientv3.Client, prefix string) (*Etcd, error) {
	prefix = strings.TrimRight(prefix, "/") + "/replicas/1/"
	peers, err := m.config.Store.Peers()
	m.roster.restore(peers)
	return &Etcd{Member: m, client: client, prefix: prefix, key: prefix + rand.Text(), outbox: make(chan Report, 1)}, err
}

// Run takes part until ctx ends.
func (m *Etcd) Run(ctx context.Context) {
	var turns sync.WaitGroup
	defer turns.Wait()
	turns.Go(func() {
		m.takeTurns(ctx, func(report Report) {
			select {
			case m.outbox <- report:
			default: // etcd is away, and peers catch up from what is left
			}
		})
	})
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

// attend returns when etcd fails.
func (m *Etcd) attend(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client := m.client
	joining, joined := context.WithTimeout(ctx, etcdTimeout)
	defer joined()
	lease, err := client.Grant(joining, int64(heardFor.Seconds()))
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
		m.hearKey(kv)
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
				m.hearKey(event.Kv)
			}
		}
	}
	return err
}

func (m *Etcd) publish(ctx context.Context, lease clientv3.LeaseID, report Report) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	value, err := json.Marshal(report)
	if err == nil {
		_, err = m.client.Put(ctx, m.key, string(value), clientv3.WithLease(lease))
	}
	return err
}

// hearKey takes a key with no report, as a deleted one is, for a replica that is gone.
func (m *Etcd) hearKey(kv *mvccpb.KeyValue) {
	var report Report
	switch key := string(kv.Key); {
	case key == m.key:
	case json.Unmarshal(kv.Value, &report) != nil:
		m.forget(key)
	default:
		m.hear(key, report, false)
	}
}
