package store

const modeKey = "mode"

// A Mode is an operator's choice between observing and enforcing.
type Mode struct {
	// Observing is nil while each replica goes by its own --observe.
	Observing *bool  `json:"observing,omitempty"`
	Change    Change `json:"change"`
	// Order is set by the store. Of two versions, replicas keep the higher.
	Order int64 `json:"order"`
}

// SetMode has every replica observe or enforce, or for nil go by its flag again.
func (s *Store) SetMode(observing *bool, by Author) error {
	action := "set the mode to default"
	if observing != nil {
		action = map[bool]string{true: "set the mode to observe", false: "set the mode to enforce"}[*observing]
	}
	change, err := by.change(action)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(change, records{modeKey: encode(&Mode{Observing: observing, Change: change, Order: s.nextOrder(modeKey)})})
}
