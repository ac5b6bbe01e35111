package store

import (
	"encoding/json"
	"strconv"
)

const (
	modeKey = "mode"
	// observeFlagKey has --observe as this replica last started with it.
	observeFlagKey = localPrefix + "observe"
)

// A Mode is an operator's choice between observing and enforcing. It takes the place of --observe.
type Mode struct {
	Observing bool   `json:"observing"`
	Change    Change `json:"change"`
	// Order is set by the store. Of two versions, replicas keep the higher.
	Order int64 `json:"order"`
}

func modeOf(v view) (*Mode, error) {
	value := v.get(modeKey)
	if value == nil {
		return nil, nil
	}
	mode := new(Mode)
	return mode, json.Unmarshal(value, mode)
}

// SetMode has every replica observe, or enforce.
func (s *Store) SetMode(observing bool, by Author) error {
	action := "start enforcing"
	if observing {
		action = "start observing"
	}
	change, err := by.change(action)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(change, records{modeKey: encode(&Mode{Observing: observing, Change: change, Order: s.nextOrder(modeKey)})})
}

// ApplyObserveFlag is told --observe at each start. As with a policy file, a flag that has
// changed is the operator's later word, and one that has not undoes nothing.
func (s *Store) ApplyObserveFlag(observing bool) error {
	flag, last := strconv.FormatBool(observing), ""
	if err := s.disk.read(func(v view) error { last = string(v.get(observeFlagKey)); return nil }); err != nil || last == flag {
		return err
	}
	if mode := s.State().Mode; last != "" && mode != nil && mode.Observing != observing {
		if err := s.SetMode(observing, Author{Who: "--observe=" + flag, Reason: "the flag has changed"}); err != nil {
			return err
		}
	}
	return s.putLocal(observeFlagKey, []byte(flag))
}
