package store

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func try(t *testing.T, s *Store, rule string) {
	t.Helper()
	_, _, err := s.Apply(t.Context(), document(rule), operator, ApplyOptions{ConfirmWithin: new(time.Minute)})
	check(t, err)
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func rollBack(t *testing.T, s *Store) error {
	t.Helper()
	_, _, err := s.Rollback(t.Context(), nil, operator, ApplyOptions{})
	return err
}

func confirm(t *testing.T, s *Store, number *uint64) error {
	t.Helper()
	_, err := s.Confirm(t.Context(), number, operator)
	return err
}

// onTrial runs a test on a running store whose revision 2 has a minute left.
func onTrial(t *testing.T, test func(*testing.T, *Store)) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		go s.Run(t.Context())
		apply(t, s, "good")
		try(t, s, "tried")
		test(t, s)
	})
}

func TestAnUnconfirmedRevisionIsRolledBack(t *testing.T) {
	onTrial(t, func(t *testing.T, s *Store) {
		time.Sleep(time.Minute - 1)
		wantPolicy(t, s, 2, "tried")
		time.Sleep(2 * deadlineInterval)
		wantPolicy(t, s, 3, "good")
		wantError(t, confirm(t, s, nil), ErrNotFound)
		wantError(t, rollBack(t, s), ErrConflict)
		wantPolicy(t, s, 3, "good")
	})
}

func TestAConfirmedRevisionStaysAndRollsBackAsOne(t *testing.T) {
	onTrial(t, func(t *testing.T, s *Store) {
		wantError(t, confirm(t, s, new(uint64(1))), ErrConflict)
		check(t, confirm(t, s, new(uint64(2))))
		wantError(t, confirm(t, s, nil), ErrNotFound)
		time.Sleep(2 * time.Minute)
		wantPolicy(t, s, 3, "tried")
		check(t, rollBack(t, s))
		wantPolicy(t, s, 4, "good")
	})
}

func TestOnlyAnotherTrialIsAppliedMeanwhileAndKeepsTheFallback(t *testing.T) {
	onTrial(t, func(t *testing.T, s *Store) {
		_, _, err := s.Apply(t.Context(), document("other"), operator, ApplyOptions{})
		wantError(t, err, ErrConflict)
		time.Sleep(50 * time.Second)
		try(t, s, "mended")
		time.Sleep(50 * time.Second)
		wantPolicy(t, s, 3, "mended")
		time.Sleep(11 * time.Second)
		wantPolicy(t, s, 4, "good")
	})
}

func TestARollbackOrAChangedFileEndsATrial(t *testing.T) {
	onTrial(t, func(t *testing.T, s *Store) {
		check(t, rollBack(t, s))
		try(t, s, "again")
		check(t, s.ApplyFile(document("file"), operator))
		time.Sleep(2 * time.Minute)
		wantPolicy(t, s, 5, "file")
		check(t, rollBack(t, s))
		wantPolicy(t, s, 6, "good")
	})
}

func TestTrialsNeverPushTheirFallbackOutOfTheHistory(t *testing.T) {
	onTrial(t, func(t *testing.T, s *Store) {
		s.disk.db.NoSync = true
		var err error
		for i := 0; err == nil && i < maxRevisions; i++ {
			_, _, err = s.Apply(t.Context(), document("tried"), operator, ApplyOptions{ConfirmWithin: new(time.Second)})
		}
		wantError(t, err, ErrConflict)
		time.Sleep(2 * time.Second)
		wantPolicy(t, s, maxRevisions+1, "good")
	})
}

func TestADeadlineHoldsOverARestartAndWithoutEtcd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		apply(t, s, "good")
		try(t, s, "tried")
		s = reopen(t, s)
		s.shared = newShared(Etcd{Log: slog.New(slog.DiscardHandler)})
		var enforced string
		s.Follow(func(state *State, _ []Change) { enforced = state.Policy.Rules[0].Name })
		go s.enforceDeadlines(t.Context())
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		if wantPolicy(t, s, 1, "good"); enforced != "good" || s.State().Lapsed.Number != 2 {
			t.Errorf("%q is enforced, in the state %+v", enforced, s.State())
		}
		wantError(t, confirm(t, s, nil), ErrUnavailable)

		s = reopen(t, s)
		wantPolicy(t, s, 1, "good")
		apply(t, s, "next")
		wantPolicy(t, s, 4, "next")
	})
}

func TestAMissingFallbackIsNotRecordedAsTheEmptyPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		// A history is uploaded newest first, so a new replica may have only its end.
		check(t, s.commitRevision(Revision{Number: 2, Document: document("tried"), Trial: &Trial{Deadline: time.Now(), Fallback: 1}}))
		go s.Run(t.Context())
		time.Sleep(time.Second)
		check(t, s.commitRevision(Revision{Number: 1, Document: document("good")}))
		time.Sleep(time.Second)
		if state := s.State(); state.Revision.Number != 3 || state.Revision.Document != document("good") {
			t.Errorf("got %+v", state.Revision)
		}
	})
}
