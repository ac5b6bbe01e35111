package store

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestARollbackNeverReturnsToWhatWasJustUndone(t *testing.T) {
	// A number is a rollback to that revision, recorded as every release has done it.
	for history, want := range map[string]string{
		"a b c":         "b a -",
		"a b bad 2":     "a -",
		"a bad 1 c":     "a -",
		"a bad 1 2":     "a -",
		"a b bad 2 3 4": "a -",
		"a bad b bad":   "b a -",
		"a b c 1":       "-",
	} {
		s := replica(t)
		for i, step := range strings.Fields(history) {
			r := Revision{Number: uint64(i + 1), Document: document(step), Change: Change{Action: fmt.Sprint("apply policy revision ", i+1)}}
			if number, err := strconv.ParseUint(step, 10, 64); err == nil {
				earlier, err := s.Revision(number)
				check(t, err)
				r.Document, r.Change.Action = earlier.Document, fmt.Sprintf("roll back to revision %d as policy revision %d", number, r.Number)
			}
			check(t, s.commitRevision(r))
		}
		s = reopen(t, s)
		var got []string
		for len(got) < 9 && rollBack(t, s) == nil {
			got = append(got, "-")
			for _, rule := range s.State().Policy.Rules {
				got[len(got)-1] = rule.Name
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("after %q, rollbacks gave %q, want %q", history, got, want)
		}
	}
}

func TestSeveralDocumentsAreStoredAsOne(t *testing.T) {
	s := replica(t)
	check(t, s.ApplyFile(document("a")+"---\n"+document("b"), operator))
	_, _, err := s.Apply(t.Context(), document("c")+"---\n"+document("d"), operator, ApplyOptions{})
	check(t, err)
	revisions, err := s.Revisions()
	if check(t, err); len(revisions) != 2 {
		t.Fatalf("got %+v", revisions)
	}
	for _, r := range revisions {
		if r.Rules != 2 || strings.Contains(r.Document, "---") {
			t.Errorf("got %+v", r)
		}
	}
}
