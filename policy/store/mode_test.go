package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestTheLaterOfTheFlagAndTheCommandSetsTheMode(t *testing.T) {
	s := open(t, t.TempDir())
	restart := func(observe bool) {
		s = reopen(t, s)
		check(t, s.ApplyObserveFlag(observe))
	}
	restart(false)
	if restart(true); s.State().Mode != nil {
		t.Fatal("a flag alone has set the mode of every replica")
	}
	check(t, s.SetMode(false, Author{Who: "alice"}))
	for i, step := range []struct {
		flag, observing bool
		who             string
	}{{true, false, "alice"}, {false, false, "alice"}, {true, true, "--observe=true"}, {false, false, "--observe=false"}} {
		if restart(step.flag); s.State().Mode.Observing != step.observing || s.State().Mode.Change.Who != step.who {
			t.Errorf("step %d: the mode is %+v", i, s.State().Mode)
		}
	}
}

func TestANewReplicasFlagUndoesNoCommand(t *testing.T) {
	first, joiner := open(t, t.TempDir()), open(t, t.TempDir())
	check(t, first.SetMode(false, Author{Who: "alice"}))
	apply(t, first, "its-own")
	block(t, first, Target{User, "bob"}, time.Hour)
	exported, err := first.Export()
	check(t, errors.Join(err, joiner.Merge(exported), joiner.ApplyObserveFlag(true)))
	if state := joiner.State(); state.Mode.Observing || len(state.Blocks) != 1 || state.Revision.Number != 0 {
		t.Errorf("the joiner has %+v", state)
	}
}

func TestWithoutEtcdOnlyTheFileMakesThePolicy(t *testing.T) {
	s := open(t, t.TempDir())
	by := Author{Who: "--policy"}
	check(t, s.ApplyFile(document("from-file"), by))
	apply(t, s, "applied")
	s.config.FileOnly = true
	for range 2 {
		check(t, s.ApplyFile(document("from-file"), by))
		wantPolicy(t, s, 3, "from-file")
	}
	if saved, err := os.ReadFile(filepath.Join(s.config.Dir, SetAsideName)); err != nil || string(saved) != document("applied") {
		t.Errorf("the applied policy was set aside as %q: %v", saved, err)
	}
	_, _, err := s.Apply(t.Context(), document("another"), by, ApplyOptions{})
	wantError(t, err, ErrFileOnly)
	wantError(t, rollBack(t, s), ErrFileOnly)
}
