package store

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

func replica(t *testing.T) *Store {
	s := open(t, t.TempDir())
	s.disk.db.NoSync = true
	return s
}

// meet does what one round with etcd does, and reports whether it wrote there.
func meet(t *testing.T, s *Store, etcd records) (wrote bool) {
	t.Helper()
	s.shared = newShared(Etcd{Log: slog.New(slog.DiscardHandler)})
	defer func() { s.shared = nil }()
	check(t, s.mergeRemote(etcd))
	local, err := s.shareable()
	check(t, err)
	for _, key := range keysToPush(local, etcd) {
		if etcd[key], wrote = local[key], true; local[key] == nil {
			delete(etcd, key)
		}
	}
	return wrote
}

func TestReplicasConvergeInAnyOrder(t *testing.T) {
	random, etcd := rand.New(rand.NewPCG(3, 4)), records{}
	replicas := []*Store{replica(t), replica(t), replica(t)}
	targets, want := []Target{agent, {User, "a"}, {Group, "b"}}, map[Target]bool{}
	for range 300 {
		s, target := replicas[random.IntN(3)], targets[random.IntN(3)]
		switch random.IntN(3) {
		case 0:
			block(t, s, target, time.Hour)
			want[target] = true
		case 1:
			if _, err := s.RemoveBlock(target, operator); err == nil {
				delete(want, target)
			}
		default:
			meet(t, s, etcd)
		}
	}
	for _, s := range replicas {
		meet(t, s, etcd)
	}
	for i, s := range replicas {
		wrote, got := meet(t, s, etcd), map[Target]bool{}
		for _, b := range s.Blocks() {
			got[b.Target] = true
		}
		if wrote || !reflect.DeepEqual(got, want) {
			t.Errorf("replica %d has %v, want the last word, %v; it still writes: %v", i, got, want, wrote)
		}
	}
}

func TestAJoinersPolicyIsUploadedOrSetAside(t *testing.T) {
	first, second, etcd := replica(t), replica(t), records{}
	apply(t, first, "first")
	apply(t, second, "a")
	apply(t, second, "second")
	meet(t, first, etcd)
	meet(t, second, etcd)
	wantPolicy(t, reopen(t, second), 1, "first")
	if saved, err := os.ReadFile(filepath.Join(second.config.Dir, SetAsideName)); string(saved) != document("second") {
		t.Errorf("set aside: %q, %v", saved, err)
	}
}

func TestRecordsThatAreNotUnderstoodAreLeftAlone(t *testing.T) {
	s := filled(t)
	etcd := records{
		blockPrefix + "galaxy/a": []byte(`{"target":{"kind":"galaxy","name":"a"},"expires":"2999-01-01T00:00:00Z"}`),
		lockdownKey:              []byte("{"),
		revisionKey(2):           encode(&Revision{Number: 2, Document: document("b") + "later: true\n"}),
		"later/kind":             []byte("1"),
	}
	before := maps.Clone(etcd)
	meet(t, s, etcd)
	for key, value := range before {
		if !reflect.DeepEqual(etcd[key], value) {
			t.Errorf("%s was changed to %s", key, etcd[key])
		}
	}
	if wantPolicy(t, s, 1, "a"); len(s.Blocks()) != 1 || etcd[agent.key()] == nil {
		t.Errorf("blocks here: %v; in etcd: %s", s.Blocks(), etcd[agent.key()])
	}
}

func TestAnUploadThatIsCutShortLosesNoRevision(t *testing.T) {
	ahead, behind, etcd := replica(t), replica(t), records{}
	apply(t, ahead, "a")
	apply(t, ahead, "b")
	meet(t, ahead, etcd)
	meet(t, behind, etcd)
	apply(t, ahead, "c")
	local, err := behind.shareable()
	check(t, err)
	first := keysToPush(local, records{})[0]
	emptied := records{first: local[first]}
	fresh := replica(t)
	meet(t, fresh, emptied)
	wantPolicy(t, fresh, 2, "b")
	meet(t, ahead, emptied)
	meet(t, fresh, emptied)
	if revisions, _ := fresh.Revisions(); len(revisions) != 3 {
		t.Errorf("%d revisions came through", len(revisions))
	}
}

func TestAnUploadThatIsCutShortLeavesNoModeWithoutItsAuditRecord(t *testing.T) {
	s, other, etcd := replica(t), replica(t), records{}
	check(t, s.SetMode(new(true), operator))
	local, err := s.shareable()
	check(t, err)
	for _, key := range keysToPush(local, records{}) {
		etcd[key] = local[key]
		meet(t, other, etcd)
		if changes, _ := other.Changes(); other.State().Mode.Observing != nil && len(changes) == 0 {
			t.Fatal("the mode came before its record")
		}
	}
	if other.State().Mode.Observing == nil {
		t.Error("the mode did not come")
	}
}

func TestANewReplicasOldFileUndoesNothing(t *testing.T) {
	old, fresh, etcd := replica(t), replica(t), records{}
	check(t, old.ApplyFile(document("first"), operator))
	check(t, old.ApplyFile(document("second"), operator))
	meet(t, old, etcd)
	meet(t, fresh, etcd)
	check(t, fresh.ApplyFile(document("first"), operator))
	wantPolicy(t, fresh, 2, "second")
	check(t, old.ApplyFile(document("first"), operator))
	wantPolicy(t, old, 3, "first")
}
