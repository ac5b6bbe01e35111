package store

import (
	"context"
	"errors"
	"fmt"

	"seawall.dev/seawall/policy"
)

// rollbackVerb starts the action of a rollback. It is part of the store's format:
// the only mark that such a revision has.
const rollbackVerb = "roll back to revision %d as"

// Restores returns the revision that r is a rollback to, or nil.
func (r *Revision) Restores() *uint64 {
	var number uint64
	if _, err := fmt.Sscanf(r.Change.Action, rollbackVerb, &number); err != nil || number >= r.Number {
		return nil
	}
	return &number
}

// Rollback applies an earlier revision's policy, and so ends any trial. With no
// number it undoes the current policy, so each call goes further back.
func (s *Store) Rollback(ctx context.Context, number *uint64, by Author, options ApplyOptions) (_ Revision, changed bool, _ error) {
	return s.revise(ctx, options, func(current *State) (_ Revision, _ *policy.Policy, err error) {
		if number == nil {
			if number, err = s.undoTarget(current); err != nil {
				return Revision{}, nil, err
			}
		}
		earlier, err := s.Revision(*number)
		if err != nil {
			return Revision{}, nil, err
		}
		p, err := policy.Decode([]byte(earlier.Document))
		if err == nil {
			err = p.CheckRoutes(s.config.Groups)
		}
		if err != nil {
			return Revision{}, nil, callerError{ErrInvalid, err}
		}
		return successor(current, earlier.Document, p, by, fmt.Sprintf(rollbackVerb, *number))
	})
}

// undoTarget returns the last revision before the current policy's first, leaving
// out any that says the same as one that was just rolled back.
func (s *Store) undoTarget(current *State) (*uint64, error) {
	head := current.Revision
	switch {
	case head.Number == 0:
		return nil, callerError{ErrNotFound, errors.New("no policy has been applied, so there is none to go back to")}
	case head.endsTrial(): // the automatic rollback has most likely done what the caller wants
		return nil, callerError{ErrConflict, fmt.Errorf("%s, and is already rolled back; to go elsewhere, name a revision", head.Change.Reason)}
	case head.Trial != nil:
		return &head.Trial.Fallback, nil
	}
	kept, err := s.Revisions()
	if err != nil {
		return nil, err
	}
	h := history{0: noRevision}
	for _, r := range kept {
		h[r.Number] = r
	}
	unwanted := h.undone(head.Number)
	unwanted[digestOf(current.Policy)] = true
	for number := head.Number; h.origin(number) > 0; {
		number = h.before(h.origin(number))
		if _, known := h[number]; !known || !unwanted[h.digest(number)] {
			return &number, nil
		}
	}
	return nil, callerError{ErrNotFound, errors.New("there is no earlier policy to go back to; to bring back one that was rolled back, name its revision")}
}

// A history has the revisions that are kept, by number.
type history map[uint64]Revision

// origin follows rollbacks to the revision that brought the policy.
func (h history) origin(number uint64) uint64 {
	for {
		r := h[number]
		restored := r.Restores()
		if restored == nil {
			return number
		}
		number = *restored
	}
}

// before returns the revision before number, or its fallback if that was a trial: the trial was
// either rolled back, or confirmed as number.
func (h history) before(number uint64) uint64 {
	if trial := h[number-1].Trial; trial != nil && trial.Fallback < number {
		return trial.Fallback
	}
	return number - 1
}

// undone returns the digests of the policies that were undone by the consecutive rollbacks ending at number.
func (h history) undone(number uint64) map[string]bool {
	digests := map[string]bool{}
	for ; number > 0 && h.origin(number) < h.origin(number-1); number-- {
		digests[h.digest(number-1)] = true
	}
	return digests
}

func (h history) digest(number uint64) string {
	p, err := policy.Decode([]byte(h[number].Document))
	if err != nil {
		return h[number].Document
	}
	return digestOf(p)
}
