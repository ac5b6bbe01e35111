package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"seawall.dev/seawall/policy"
)

// SetAsideName is the file in which a policy is left when the shared one replaces it.
const SetAsideName = "policy-before-joining.yaml"

// nextOrder ranks a record after the one that it replaces, whatever the clocks say.
func (s *Store) nextOrder(key string) (order int64) {
	_ = s.disk.read(func(v view) error { // a store that cannot be read fails the write next
		order = orderOf(v.get(key)) + 1
		return nil
	})
	return max(order, time.Now().UnixNano())
}

func orderOf(value []byte) int64 {
	var ranked struct{ Order int64 }
	_ = json.Unmarshal(value, &ranked) // what has none comes first
	return ranked.Order
}

// supersedes decides between two versions of a record, the same way everywhere.
func supersedes(a, b []byte) bool {
	return a != nil && !bytes.Equal(a, b) && (b == nil || cmp.Or(cmp.Compare(orderOf(a), orderOf(b)), bytes.Compare(a, b)) > 0)
}

// mergeable reports whether a record is a block, a lockdown, a mode or a change that this
// version understands. Any other is left alone.
func mergeable(key string, value []byte) bool {
	switch {
	case strings.HasPrefix(key, blockPrefix):
		var b Block
		if json.Unmarshal(value, &b) != nil {
			return false
		}
		target, err := NewTarget(b.Target.Kind, b.Target.Name)
		return err == nil && target == b.Target && target.key() == key
	case strings.HasPrefix(key, changePrefix):
		return json.Unmarshal(value, new(Change)) == nil
	case key == modeKey:
		return json.Unmarshal(value, new(Mode)) == nil
	default:
		return key == lockdownKey && json.Unmarshal(value, new(Lockdown)) == nil
	}
}

func (r records) under(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// shareable returns a copy of the records that belong in etcd.
func (s *Store) shareable() (records, error) {
	all := records{}
	return all, s.disk.read(func(v view) error {
		for key, value := range scan(v.bucket, "") {
			if !strings.HasPrefix(key, localPrefix) {
				all[key] = bytes.Clone(value)
			}
		}
		return nil
	})
}

// extends reports whether local's history goes on from the end of remote's.
func extends(local, remote records) bool {
	keys := remote.under(revisionPrefix)
	return len(keys) == 0 || bytes.Equal(local[keys[len(keys)-1]], remote[keys[len(keys)-1]])
}

// mergeRemote takes in what etcd has and this store lacks. Where the histories of the
// policy differ, etcd's wins.
func (s *Store) mergeRemote(remote records) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	local, err := s.shareable()
	if err != nil {
		return err
	}
	changed := records{}
	for key, value := range remote {
		if supersedes(value, local[key]) && mergeable(key, value) {
			changed[key] = value
		}
	}
	if extends(local, remote) {
		for _, key := range remote.under(revisionPrefix) {
			if local[key] == nil && json.Unmarshal(remote[key], new(Revision)) == nil {
				changed[key] = remote[key] // an older one, which was uploaded later
			}
		}
	} else if err := s.adoptHistory(local, remote, changed); err != nil {
		s.shared.logRarely("keeping this replica's policy", err)
	}
	// Blocks also pass their limit by expiring, and must not be put back in etcd.
	var gone records
	if err := s.disk.read(func(v view) (err error) { gone, err = overLimit(v); return err }); err != nil || len(changed)+len(gone) == 0 {
		return err
	}
	return s.commitRecords(changed)
}

func (s *Store) adoptHistory(local, remote, changed records) error {
	keys := remote.under(revisionPrefix)
	var head Revision
	for _, key := range keys {
		head = (Revision{})
		if json.Unmarshal(remote[key], &head) != nil || revisionKey(head.Number) != key {
			return fmt.Errorf("etcd's record %q is damaged", key)
		}
	}
	if _, err := policy.Decode([]byte(head.Document)); err != nil {
		return fmt.Errorf("revision %d may be from a later version of seawall: %w", head.Number, err)
	}
	if key := revisionKey(s.State().Revision.Number); !bytes.Equal(local[key], remote[key]) {
		if err := s.setAside("the other replicas have another policy, which replaces this one's"); err != nil {
			return err
		}
	}
	for _, key := range local.under(revisionPrefix) {
		changed[key] = nil
	}
	for _, key := range keys {
		changed[key] = remote[key]
	}
	return nil
}

// setAside saves a policy that an operator applied, before it is replaced without a command.
func (s *Store) setAside(why string) error {
	own := s.State()
	if own.Revision.Number == 0 || digestOf(own.Policy) == own.Revision.FileDigest {
		return nil
	}
	path := filepath.Join(s.config.Dir, SetAsideName)
	err := renameio.WriteFile(path, []byte(own.Revision.Document), 0o600)
	if err == nil {
		cmp.Or(s.config.Log, slog.Default()).Warn(why, "savedAs", path)
	}
	return err
}

// keysToPush returns the keys that etcd should get from this store, blocks and the lockdown first and the
// mode after its audit record, and then those to delete because they are past their bounds.
func keysToPush(local, remote records) (keys []string) {
	history, revisions := extends(local, remote), local.under(revisionPrefix)
	slices.Reverse(revisions) // or others would take a part of the history for all of it
	for _, key := range slices.Concat(local.under(blockPrefix), local.under(lockdownKey), revisions, local.under(changePrefix), local.under(modeKey)) {
		if isRevision := strings.HasPrefix(key, revisionPrefix); isRevision && history && remote[key] == nil ||
			!isRevision && supersedes(local[key], remote[key]) && (remote[key] == nil || mergeable(key, remote[key])) {
			keys = append(keys, key)
		}
	}
	for _, key := range remote.under("") {
		if local[key] == nil && (mergeable(key, remote[key]) || history && strings.HasPrefix(key, revisionPrefix)) {
			keys = append(keys, key)
		}
	}
	return keys
}
