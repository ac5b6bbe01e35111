package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	etcdTimeout  = 2 * time.Second
	loadTimeout  = 10 * time.Second
	reconnectGap = 250 * time.Millisecond
	// maxEtcdWait is how long a block or a lockdown waits to reach etcd.
	maxEtcdWait = time.Second
	// maxPushes bounds one round, so that an upload holds up no new block.
	maxPushes = 32
)

// Etcd is where replicas share a store. Each keeps a whole copy on its disk.
//
// Revisions are made by transaction, so they need etcd. Blocks, the lockdown and
// the record of changes are written locally first and merged: of two versions of
// one, the later wins.
type Etcd struct {
	Client *clientv3.Client
	Prefix string
	Log    *slog.Logger
}

type shared struct {
	Etcd
	errorLogs rate.Sometimes
	dirty     chan struct{}
	connected atomic.Bool
	// commits counts local ones, and sent those known to be in etcd.
	commits, sent atomic.Uint64
	unsynced      atomic.Int64
}

func newShared(etcd Etcd) *shared {
	etcd.Prefix = strings.TrimRight(etcd.Prefix, "/") + "/state/" + format + "/"
	return &shared{Etcd: etcd, dirty: make(chan struct{}, 1), errorLogs: rate.Sometimes{Interval: time.Minute}}
}

func (s *shared) logRarely(message string, err error) {
	s.errorLogs.Do(func() { s.Log.Error(message, "error", err) })
}

func (s *shared) requestSync() {
	s.commits.Add(1)
	select {
	case s.dirty <- struct{}{}:
	default:
	}
}

// Connected reports whether the store is following etcd.
func (s *Store) Connected() bool { return s.shared != nil && s.shared.connected.Load() }

// Unsynced counts, roughly, the records that etcd has yet to get.
func (s *Store) Unsynced() int {
	if s.shared == nil {
		return 0
	}
	return int(s.shared.unsynced.Load())
}

// AwaitEtcd waits briefly for the changes so far to reach etcd, and reports whether
// they did.
func (s *Store) AwaitEtcd(ctx context.Context) bool {
	if !s.Connected() {
		return false
	}
	commits := s.shared.commits.Load()
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, maxEtcdWait, true, func(context.Context) (bool, error) {
		return s.shared.sent.Load() >= commits, nil
	}) == nil
}

// share keeps the store and etcd the same until ctx ends.
func (s *Store) share(ctx context.Context) {
	reported := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := s.followEtcd(ctx)
		if (s.shared.connected.Swap(false) || !reported) && ctx.Err() == nil {
			reported = true
			s.shared.Log.Warn("not following etcd; serving from the local copy", "error", err)
		}
	}, reconnectGap)
}

// etcdContents is what etcd is known to hold.
type etcdContents struct {
	records  records
	modified map[string]int64
	// oversized has the records that etcd would not take.
	oversized map[string]bool
}

func newEtcdContents() *etcdContents {
	return &etcdContents{records{}, map[string]int64{}, map[string]bool{}}
}

func (s *shared) note(m *etcdContents, kv *mvccpb.KeyValue, deleted bool) {
	switch key := strings.TrimPrefix(string(kv.Key), s.Prefix); {
	case kv.ModRevision < m.modified[key]: // seawall's own later write is noted already
	case deleted:
		delete(m.records, key)
		delete(m.modified, key)
	default:
		m.records[key], m.modified[key] = kv.Value, kv.ModRevision
	}
}

func (s *shared) load(ctx context.Context, prefix string) (m *etcdContents, revision int64, _ error) {
	response, err := s.Client.Get(ctx, s.Prefix+prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, 0, err
	}
	m = newEtcdContents()
	for _, kv := range response.Kvs {
		s.note(m, kv, false)
	}
	return m, response.Header.Revision, nil
}

func (s *Store) followEtcd(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	loading, loaded := context.WithTimeout(ctx, loadTimeout)
	m, revision, err := s.shared.load(loading, "")
	if loaded(); err != nil {
		return err
	}
	events := s.shared.Client.Watch(clientv3.WithRequireLeader(ctx), s.shared.Prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1))
	checks := time.NewTicker(time.Second)
	defer checks.Stop()
	for changed := true; ; {
		if changed {
			if err := s.reconcile(ctx, m); err != nil {
				return err
			}
			if !s.shared.connected.Swap(true) {
				s.shared.Log.Info("following etcd", "revision", s.State().Revision.Number)
			}
		}
		select {
		case <-s.shared.dirty:
			changed = true
		case response, open := <-events:
			changed = true
			if !open || response.Err() != nil {
				return errors.Join(errors.New("the watch ended"), response.Err())
			}
			for _, event := range response.Events {
				s.shared.note(m, event.Kv, event.Type == mvccpb.DELETE)
			}
		case <-checks.C:
			changed = false
			if revision, err = s.shared.check(ctx, revision); err != nil {
				return err
			}
		}
	}
}

// check detects what a watch does not report: an etcd that hangs, or was restored from a backup.
func (s *shared) check(ctx context.Context, last int64) (revision int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	response, err := s.Client.Get(ctx, s.Prefix, clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	revision = response.Header.Revision
	if revision < last {
		return 0, fmt.Errorf("etcd went back from revision %d to %d", last, revision)
	}
	return revision, nil
}

func (s *Store) reconcile(ctx context.Context, m *etcdContents) error {
	if err := s.mergeRemote(m.records); err != nil {
		return err
	}
	commits := s.shared.commits.Load()
	local, err := s.shareable()
	if err != nil {
		return err
	}
	keys := keysToPush(local, m.records)
	s.shared.unsynced.Store(int64(len(keys)))
	// Without the latest revision, the others would take an earlier one for the policy.
	latestOversized := m.oversized[revisionKey(s.State().latest().Number)]
	keys = slices.DeleteFunc(keys, func(key string) bool {
		return m.oversized[key] || latestOversized && strings.HasPrefix(key, revisionPrefix)
	})
	for _, key := range keys[:min(len(keys), maxPushes)] {
		// Whether this write or a concurrent one wins, the watch reports it and starts another round.
		switch won, err := s.shared.push(ctx, m, key, local[key]); {
		case errors.Is(err, errOversized): // it was applied before joining, and must not hold up blocks
			s.shared.logRarely("cannot share this replica's policy; apply a smaller one", err)
			m.oversized[key] = true
			s.shared.requestSync()
			return nil
		case err != nil || !won:
			return err
		}
	}
	if len(keys) <= maxPushes {
		s.shared.sent.Store(commits)
	}
	if len(keys) > 0 {
		return nil
	}
	return s.applyPendingFile(ctx)
}

var errOversized = errors.New("the policy is larger than etcd accepts")

// push writes, or for nil deletes, a record that nobody has changed meanwhile.
func (s *shared) push(ctx context.Context, m *etcdContents, key string, value []byte) (won bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	full := s.Prefix + key
	operation := clientv3.OpPut(full, string(value))
	if value == nil {
		operation = clientv3.OpDelete(full)
	}
	response, err := s.Client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(full), "=", m.modified[key])).Then(operation).Commit()
	// Far past the limit, gRPC refuses it before etcd can.
	if errors.Is(err, rpctypes.ErrRequestTooLarge) || status.Code(err) == codes.ResourceExhausted {
		return false, fmt.Errorf("%w: it takes %d bytes there, with two for each quote, backslash and line end; etcd's --max-request-bytes is 1.5 MiB by default", errOversized, len(value))
	}
	if err != nil || !response.Succeeded {
		return false, err
	}
	s.note(m, &mvccpb.KeyValue{Key: []byte(full), Value: value, ModRevision: response.Header.Revision}, value == nil)
	return true, nil
}

// catchUp reads etcd's history, so that a new revision builds on the latest.
func (s *Store) catchUp(ctx context.Context) error {
	if s.shared == nil {
		return nil
	}
	if !s.Connected() {
		return unavailable(errors.New("seawall is not following it"))
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	m, _, err := s.shared.load(ctx, revisionPrefix)
	if err != nil {
		return unavailable(err)
	}
	return s.mergeRemote(m.records)
}

// createRevision makes r the next revision of all replicas.
func (s *shared) createRevision(ctx context.Context, r *Revision) error {
	won, err := s.push(ctx, newEtcdContents(), revisionKey(r.Number), encode(r))
	switch {
	case errors.Is(err, errOversized):
		return callerError{errors.Join(ErrInvalid, errOversized), err}
	case err != nil:
		return unavailable(fmt.Errorf("%w; see in the history whether revision %d was made", err, r.Number))
	case !won:
		return callerError{ErrConflict, fmt.Errorf("another replica has made revision %d; look at what changed, and try again", r.Number)}
	}
	return nil
}

func unavailable(cause error) error {
	return callerError{ErrUnavailable, fmt.Errorf("changing the policy needs etcd, though blocks and lockdown do not: %w", cause)}
}
