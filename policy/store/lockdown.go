package store

import (
	"errors"
	"fmt"
	"time"
)

const defaultReadmitOver = time.Minute

// A Lockdown refuses all workloads but the essential ones. The zero Lockdown
// never began.
type Lockdown struct {
	// Reason is why it began.
	Reason string `json:"reason"`
	// Ends is zero while it lasts until lifted.
	Ends time.Time `json:"ends,omitzero"`
	// Change is its start, or its lifting.
	Change Change `json:"change"`
	// Order is set by the store. Of two versions, replicas keep the higher.
	Order int64 `json:"order"`
}

// NewLockdown returns a lockdown that starts now, for StartLockdown. With no
// duration it lasts until lifted.
func NewLockdown(duration *time.Duration, by Author) (Lockdown, error) {
	change, err := by.change("start lockdown")
	l := Lockdown{Reason: by.Reason, Change: change}
	if duration != nil {
		l.Ends = change.Time.Add(*duration)
		l.Change.Action += fmt.Sprintf(" for %v", *duration)
		err = errors.Join(err, checkDuration(*duration))
	}
	return l, errors.Join(err, by.requireReason())
}

// On reports whether it has begun and not ended.
func (l *Lockdown) On() bool { return l.Reason != "" && (l.Ends.IsZero() || time.Now().Before(l.Ends)) }

// ReadmitOver returns how long after a lockdown's end its last client waits.
func (s *State) ReadmitOver() time.Duration {
	return s.Policy.Lockdown.ReadmitOver.Or(defaultReadmitOver)
}

// StartLockdown replaces any earlier one.
func (s *Store) StartLockdown(l Lockdown) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.Order = s.nextOrder(lockdownKey)
	return s.commit(l.Change, records{lockdownKey: encode(&l)})
}

// LiftLockdown ends it, which begins the readmission.
func (s *Store) LiftLockdown(by Author) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.State().Lockdown
	if !l.On() {
		return callerError{ErrNotFound, errors.New("there is no lockdown")}
	}
	change, err := by.change("lift lockdown")
	if err != nil {
		return err
	}
	l.Ends, l.Change, l.Order = change.Time, change, s.nextOrder(lockdownKey)
	return s.commit(change, records{lockdownKey: encode(&l)})
}
