package exchange

// A Sequel sends what an open watch has to send at present, and reports whether the watch is over.
// If it is not, the sequel has seen to it that wake is called when there may be more. wake never
// waits, and does no harm if it is called for nothing.
type Sequel = func(wake func()) (over bool)

// An unwinding lets the chain return while a watch is open, so that an idle one keeps no stack.
type unwinding struct {
	// Unwinds says that the chain takes a sequel. A stage that has more to write after next, or
	// that gives next a writer which does not last, clears it.
	Unwinds bool

	sequel   Sequel
	deferred []func()
}

// Continue leaves the rest of the answer to a sequel. That runs once the chain has returned, or
// else before Continue does.
func (r *Request) Continue(sequel Sequel) {
	if r.Unwinds {
		r.sequel = sequel
		r.keepHooks(func(h hook) bool { return h.feed != nil || h.end != nil })
		return
	}
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	for !sequel(wake) {
		<-woken
	}
}

// ForgetQuestion lets go of the header, with its token, and of all else that only a request which
// an upstream answers still needs. It does nothing unless there is a sequel.
func (r *Request) ForgetQuestion() {
	if r.sequel != nil {
		r.Header, r.Load, r.FieldKeys, r.LabelKeys = nil, nil, nil, nil
		r.keepHooks(func(h hook) bool { return h.end != nil })
	}
}

// Sequel returns nil unless the answer goes on after the chain.
func (r *Request) Sequel() Sequel { return r.sequel }

// Finally calls f at once, or after the sequel if there is one. A stage defers it for whatever must
// last as long as a watch.
func (r *Request) Finally(f func()) {
	if r.sequel == nil {
		f()
		return
	}
	r.deferred = append(r.deferred, f)
}
