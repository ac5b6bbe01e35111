package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/policy"
)

const (
	minTrial, maxTrial = time.Second, 24 * time.Hour
	deadlineInterval   = 100 * time.Millisecond
)

// rollbackAuthor makes the rollbacks of revisions that were not confirmed.
const rollbackAuthor = "seawall"

// A Trial is the condition on which a revision stays in force. Any later revision
// ends it, so replicas settle a confirmation against a rollback by transaction.
type Trial struct {
	Deadline time.Time `json:"deadline"`
	// Fallback is the revision that is in force from the deadline on.
	Fallback uint64 `json:"fallback"`
}

func (t *Trial) over() bool { return t != nil && !time.Now().Before(t.Deadline) }

// newTrial returns the trial of the revision after current, if within is set. One
// that replaces another keeps its fallback, since nobody has confirmed that one.
func newTrial(current Revision, within *time.Duration) (*Trial, error) {
	fallback := current.Number
	if current.Trial != nil {
		fallback = current.Trial.Fallback
	}
	switch {
	case within != nil && (*within < minTrial || *within > maxTrial):
		return nil, callerError{ErrInvalid, fmt.Errorf("the time to confirm is %v, but must be from 1s to 24h", *within)}
	case within == nil && current.Trial == nil:
		return nil, nil
	case within == nil:
		return nil, callerError{ErrConflict, fmt.Errorf("revision %d is on trial until %s; confirm it, roll it back, or replace it with another that needs confirming",
			current.Number, current.Trial.Deadline.Format(time.RFC3339))}
	case current.Number+1-fallback >= maxRevisions:
		return nil, callerError{ErrConflict, fmt.Errorf("one more trial would push revision %d out of the history; confirm or roll back first", fallback)}
	}
	return &Trial{Deadline: time.Now().UTC().Add(*within), Fallback: fallback}, nil
}

// Confirm keeps the policy that is on trial, as a new revision. If number is set,
// that must be the revision on trial.
func (s *Store) Confirm(ctx context.Context, number *uint64, by Author) (Revision, error) {
	next, _, err := s.revise(ctx, ApplyOptions{}, func(current *State) (Revision, *policy.Policy, error) {
		tried := current.Revision
		switch {
		case tried.endsTrial():
			return Revision{}, nil, callerError{ErrNotFound, fmt.Errorf("it is too late: %s, and was rolled back; apply it again", tried.Change.Reason)}
		case tried.Trial == nil:
			return Revision{}, nil, callerError{ErrNotFound, fmt.Errorf("nothing waits to be confirmed: revision %d has no deadline", tried.Number)}
		case number != nil && *number != tried.Number:
			return Revision{}, nil, callerError{ErrConflict, fmt.Errorf("the revision on trial is %d, not %d; look at what changed, and try again", tried.Number, *number)}
		}
		return successor(current, tried.Document, current.Policy, by, fmt.Sprintf("confirm revision %d as", tried.Number))
	})
	return next, err
}

func (r *Revision) endsTrial() bool { return r.Change.Who == rollbackAuthor && r.Restores() != nil }

// enforceDeadlines takes an unconfirmed policy out of force, which needs neither etcd
// nor a write to the disk, and then tries to record that until it succeeds.
func (s *Store) enforceDeadlines(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if s.expireTrial() != nil {
			return
		}
		// A replica that lacks the fallback must not empty the policy of all.
		if state := s.State(); state.Lapsed != nil && state.Revision.Number == state.Lapsed.Trial.Fallback {
			s.revising.Lock()
			defer s.revising.Unlock()
			_, _ = s.latestState(ctx) // on failure Lapsed stays set, so the next round tries again
		}
	}, deadlineInterval)
}

func (s *Store) expireTrial() error {
	if state := s.State(); state.Lapsed != nil || !state.Revision.Trial.over() {
		return nil
	}
	return s.reload()
}

// latestState returns the state that a new revision builds on: the latest of all
// replicas, with any overdue rollback made. The caller holds revising.
func (s *Store) latestState(ctx context.Context) (*State, error) {
	if err := errors.Join(s.catchUp(ctx), s.expireTrial()); err != nil {
		return nil, err
	}
	state := s.State()
	if state.Lapsed == nil {
		return state, nil
	}
	by := Author{Who: rollbackAuthor, Reason: fmt.Sprintf("revision %d was not confirmed in time", state.Lapsed.Number)}
	next, _, err := successor(state, state.Revision.Document, state.Policy, by, fmt.Sprintf(rollbackVerb, state.Revision.Number))
	if err == nil {
		err = s.publishRevision(ctx, next)
	}
	return s.State(), err
}

// fallbackOf returns the empty policy's revision if the right one cannot be used, as
// when it has yet to come from etcd.
func fallbackOf(v view, t *Trial) Revision {
	var r Revision
	if json.Unmarshal(v.get(revisionKey(t.Fallback)), &r) != nil {
		return noRevision
	}
	if _, err := policy.Decode([]byte(r.Document)); err != nil {
		return noRevision
	}
	return r
}
