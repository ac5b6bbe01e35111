package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"
)

var (
	operator = Author{Who: "operator", Reason: "a storm"}
	agent    = Target{ServiceAccount, "telemetry/agent"}
)

func document(rule string) string {
	return "apiVersion: seawall.dev/v1alpha1\nkind: Policy\nrules: [{name: " + rule + ", match: {}, deny: {}}]\n"
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(Config{Dir: dir, Groups: []string{"default"}})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func reopen(t *testing.T, s *Store) *Store {
	t.Helper()
	check(t, s.Close())
	return open(t, s.config.Dir)
}

func apply(t *testing.T, s *Store, rule string) {
	t.Helper()
	_, _, err := s.Apply(t.Context(), document(rule), operator, ApplyOptions{})
	check(t, err)
}

func block(t *testing.T, s *Store, target Target, d time.Duration) {
	t.Helper()
	b, err := NewBlock(target, d, false, operator)
	check(t, err)
	check(t, s.AddBlock(b))
}

func wantPolicy(t *testing.T, s *Store, number uint64, rule string) {
	t.Helper()
	if state := s.State(); state.Revision.Number != number || state.Policy.Rules[0].Name != rule {
		t.Fatalf("revision %d has %q, want %d with %q", state.Revision.Number, state.Policy.Rules[0].Name, number, rule)
	}
}

func filled(t *testing.T) *Store {
	s := open(t, t.TempDir())
	apply(t, s, "a")
	block(t, s, agent, time.Hour)
	lockdown, err := NewLockdown(nil, operator)
	check(t, errors.Join(err, s.StartLockdown(lockdown)))
	return s
}

func TestEverythingSurvivesAReopening(t *testing.T) {
	s := filled(t)
	want := s.State()
	s = reopen(t, s)
	if got := s.State(); !reflect.DeepEqual(got, want) || len(got.Blocks) != 1 || !got.Lockdown.On() {
		t.Errorf("got %+v, want %+v", got, want)
	}
	changes, err := s.Changes()
	if err != nil || len(changes) != 3 || changes[1].Author != operator || changes[1].Action != "block serviceaccount telemetry/agent for 1h0m0s" {
		t.Errorf("changes are %+v, %v", changes, err)
	}
}

func TestWhatIsRefusedChangesNothing(t *testing.T) {
	s := filled(t)
	before := s.State()
	applying := func(document string, by Author, options ApplyOptions) error {
		_, _, err := s.Apply(t.Context(), document, by, options)
		return err
	}
	_, _, noSuchRevision := s.Rollback(t.Context(), new(uint64(7)), operator, ApplyOptions{})
	_, noSuchBlock := s.RemoveBlock(Target{User, "nobody"}, operator)
	_, noReason := NewBlock(agent, time.Hour, false, Author{Reason: " "})
	_, forever := NewBlock(agent, 0, false, operator)
	for name, tt := range map[string]struct{ got, want error }{
		"a bad policy":     {applying("rules: 5", operator, ApplyOptions{}), ErrInvalid},
		"an unknown group": {applying(strings.Replace(document("b"), "deny: {}", "route: other", 1), operator, ApplyOptions{}), ErrInvalid},
		"a long reason":    {applying(document("b"), Author{Reason: strings.Repeat("x", 2000)}, ApplyOptions{}), ErrInvalid},
		"a stale revision": {applying(document("b"), operator, ApplyOptions{Expected: new(uint64(0))}), ErrConflict},
		"a dry run":        {applying(document("b"), operator, ApplyOptions{DryRun: true}), nil},
		"the same policy":  {applying("# again\n"+document("a"), operator, ApplyOptions{}), nil},
		"no such revision": {noSuchRevision, ErrNotFound},
		"no such block":    {noSuchBlock, ErrNotFound},
		"no reason":        {noReason, ErrInvalid},
		"no duration":      {forever, ErrInvalid},
	} {
		if !errors.Is(tt.got, tt.want) || s.State() != before {
			t.Errorf("%s: %v, want %v and no change", name, tt.got, tt.want)
		}
	}
}

func TestAFileCountsOnlyWhenItsContentChanges(t *testing.T) {
	s := open(t, t.TempDir())
	check(t, s.ApplyFile(document("file"), operator))
	apply(t, s, "api")
	s = reopen(t, s)
	check(t, s.ApplyFile("# saved again\r\n"+strings.ReplaceAll(document("file"), "\n", "\r\n"), operator))
	wantPolicy(t, s, 2, "api")
	check(t, s.ApplyFile(document("edited"), operator))
	wantPolicy(t, s, 3, "edited")
	_, _, err := s.Rollback(t.Context(), nil, operator, ApplyOptions{})
	check(t, errors.Join(err, s.ApplyFile(document("edited"), operator)))
	wantPolicy(t, s, 4, "api")
}

func TestHistoryIsBounded(t *testing.T) {
	s := open(t, t.TempDir())
	s.disk.db.NoSync = true
	for i := range maxChanges + 5 {
		apply(t, s, fmt.Sprint("r", i))
	}
	s = reopen(t, s)
	revisions, revisionErr := s.Revisions()
	changes, changeErr := s.Changes()
	if check(t, errors.Join(revisionErr, changeErr)); len(revisions) != maxRevisions || len(changes) != maxChanges {
		t.Errorf("%d revisions and %d changes are kept", len(revisions), len(changes))
	}
	wantPolicy(t, s, maxChanges+5, fmt.Sprint("r", maxChanges+4))
}

func TestBlocksAndLockdownsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, other := open(t, t.TempDir()), Target{User, "other"}
		block(t, s, agent, time.Hour)
		block(t, s, agent, time.Minute)
		block(t, s, other, time.Hour)
		lockdown, err := NewLockdown(new(time.Minute), operator)
		check(t, errors.Join(err, s.StartLockdown(lockdown)))
		_, err = s.RemoveBlock(other, operator)
		check(t, err)
		if time.Sleep(time.Minute - 1); len(s.Blocks()) != 1 || !s.State().Lockdown.On() {
			t.Errorf("just before the end: %+v", s.State())
		}
		if time.Sleep(time.Nanosecond); len(s.Blocks()) != 0 || !errors.Is(s.LiftLockdown(operator), ErrNotFound) {
			t.Errorf("at the end: %+v", s.State())
		}
	})
}

func TestTargetsHaveOneSpelling(t *testing.T) {
	for given, want := range map[Target]string{
		{Source, "192.0.2.7"}: "192.0.2.7/32", {Source, "192.0.2.7/24"}: "192.0.2.0/24", {Source, "::ffff:192.0.2.7"}: "192.0.2.7/32",
		{Namespace, "telemetry"}: "telemetry", {Namespace, "a/b"}: "", {ServiceAccount, "agent"}: "", {Source, "host"}: "",
		{UserAgent, ""}: "", {User, " a"}: "", {"", "a"}: "",
	} {
		if got, err := NewTarget(given.Kind, given.Name); got.Name != want || errors.Is(err, ErrInvalid) != (want == "") {
			t.Errorf("%v: %q, %v; want %q", given, got.Name, err, want)
		}
	}
}

func TestASecondOpeningIsRefused(t *testing.T) {
	if _, err := Open(filled(t).config); err == nil || !strings.Contains(err.Error(), "another seawall") {
		t.Errorf("got %v", err)
	}
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	s := filled(t)
	check(t, s.disk.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) }))
	check(t, s.Close())
	if _, err := Open(s.config); !errors.Is(err, errNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestDamageIsReportedOrHarmlessAndNeverOverwritten(t *testing.T) {
	s := filled(t)
	want := s.State()
	check(t, s.Close())
	good, err := os.ReadFile(filepath.Join(s.config.Dir, FileName))
	check(t, err)
	page := os.Getpagesize()
	fatal := [][]byte{{}, []byte("not a database"), good[:page], good[:3*page], make([]byte, len(good)),
		bytes.ReplaceAll(good, []byte("telemetry"), []byte("telemetrx"))}
	files, random := fatal, rand.New(rand.NewPCG(1, 2))
	for range 200 {
		file := bytes.Clone(good)
		at := random.IntN(len(good)/page)*page + random.IntN(80) // where the headers are
		file[at] ^= byte(1 + random.IntN(255))
		files = append(files, file)
	}
	for start := 0; start < len(good); start += page {
		for _, at := range []int{15, 40} { // the top of a page's length, and within a meta page's checksum
			file := bytes.Clone(good)
			file[start+at] ^= 0x70
			files = append(files, file)
		}
	}
	for i, file := range files {
		path := filepath.Join(t.TempDir(), FileName)
		check(t, os.WriteFile(path, file, 0o600))
		s, err := Open(Config{Dir: filepath.Dir(path)})
		if err == nil {
			if s.Close(); i < len(fatal) || !reflect.DeepEqual(s.State(), want) {
				t.Errorf("file %d opened, and should not have", i)
			}
			continue
		}
		if after, _ := os.ReadFile(path); !strings.Contains(err.Error(), "damaged") || !bytes.Equal(after, file) {
			t.Errorf("file %d: %v; unchanged: %v", i, err, bytes.Equal(after, file))
		}
	}
}

func TestAFailedSealIsLoggedAndTheChangeStands(t *testing.T) {
	var log strings.Builder
	s, err := Open(Config{Dir: t.TempDir(), Log: slog.New(slog.NewTextHandler(&log, nil))})
	check(t, err)
	s.Follow(func(_ *State, changes []Change) {
		if len(changes) > 0 { // between the write and its seal
			check(t, s.Close())
		}
	})
	block(t, s, agent, time.Hour)
	for _, want := range []string{"level=ERROR", "cannot seal", FileName, "database not open"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q: %s", want, &log)
		}
	}
	if blocks := reopen(t, s).State().Blocks; len(blocks) != 1 {
		t.Errorf("the blocks are %v", blocks)
	}
}
