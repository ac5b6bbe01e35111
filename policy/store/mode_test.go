package store

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

func TestAnExportHasTheModeAndBlocksButNoPolicy(t *testing.T) {
	first, joiner := open(t, t.TempDir()), open(t, t.TempDir())
	apply(t, first, "its-own")
	block(t, first, Target{User, "bob"}, time.Hour)
	for _, observing := range []*bool{new(true), new(false), nil} {
		check(t, first.SetMode(observing, Author{Who: "alice"}))
		exported, err := first.Export()
		check(t, errors.Join(err, joiner.Merge(exported)))
		joiner = reopen(t, joiner)
		if state := joiner.State(); !reflect.DeepEqual(state.Mode.Observing, observing) || len(state.Blocks) != 1 || state.Revision.Number != 0 {
			t.Errorf("the joiner has %+v", state)
		}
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
