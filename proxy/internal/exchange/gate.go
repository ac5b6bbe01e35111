package exchange

// A Gate is the one place that decides whom seawall leaves alone: break-glass always,
// and under --observe everyone whom no block or lockdown refuses. Stages ask it
// through their request. The zero Gate enforces.
type Gate struct{ Observing bool }

// The reasons for which blocks and the lockdown refuse.
const (
	Blocked    Reason = "block"
	LockedDown Reason = "lockdown"
	// BlockedSubject is for a review about a blocked caller.
	BlockedSubject Reason = "block-review"
	// PossiblyBlocked is for a caller who is not identified yet.
	PossiblyBlocked Reason = "block-lookup"
)

// Ordered reports whether an operator's command is the reason. That holds under --observe,
// which is there to try seawall's own judgement.
func (r Reason) Ordered() bool {
	return r == Blocked || r == LockedDown || r == BlockedSubject || r == PossiblyBlocked
}

// Exempt reports whether the sender passes every limit.
func (s Sender) Exempt() bool { return s.Caller != nil && s.Level == BreakGlass }

// Exempt reports whether the request passes every limit, and counts towards none.
// None does until its caller is known.
func (r *Request) Exempt() bool { return Sender{Caller: r.Caller, Level: r.CallerLevel}.Exempt() }

// Observed reports whether the request must fare as if seawall were not there, blocks and
// the lockdown aside.
func (r *Request) Observed() bool { return r.Gate.Observing }

// Enforced reports whether seawall's own measures apply to the request.
func (r *Request) Enforced() bool { return !r.Observed() && !r.Exempt() }

// Enforce reports whether a stage may take a measure against the request. If only
// observing forbids it, that is recorded.
func (r *Request) Enforce(measure Reason) bool {
	return !r.Exempt() && (measure.Ordered() || r.Assist(measure))
}

// Assist is Enforce for what is done in a request's favour, which break-glass gets too.
func (r *Request) Assist(measure Reason) bool {
	if r.Observed() {
		r.Spared = append(r.Spared, measure)
	}
	return !r.Observed()
}
