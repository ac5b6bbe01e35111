package exchange

// A ResumeFunc sends what an open watch has to send at present, and reports whether the watch is over.
// If it is not, wake will be called when there may be more. wake never waits, and may be called too often.
type ResumeFunc = func(wake func()) (over bool)

// A suspension lets the chain return while a watch is open, so that an idle one keeps no stack.
type suspension struct {
	// CanSuspend says that the answer may go on after the chain has returned. A stage that has more
	// to write after next, or that gives next a writer which does not last, clears it.
	CanSuspend bool

	resume   ResumeFunc
	deferred []func()
}

// Suspend leaves the rest of the answer to resume. That runs once the chain has returned, or
// else before Suspend does.
func (r *Request) Suspend(resume ResumeFunc) {
	if r.CanSuspend {
		r.resume = resume
		r.keepHooks(func(h hook) bool { return h.feed != nil || h.end != nil })
		return
	}
	RunToEnd(resume)
}

// RunToEnd calls resume after each wake, until the watch is over.
func RunToEnd(resume ResumeFunc) {
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	for !resume(wake) {
		<-woken
	}
}

// ForgetQuestion lets a suspended request drop its header, with its token, and all else that it
// would need only if an upstream answered it.
func (r *Request) ForgetQuestion() {
	if r.resume != nil {
		r.Header, r.Load, r.FieldKeys, r.LabelKeys = nil, nil, nil, nil
		r.keepHooks(func(h hook) bool { return h.end != nil })
	}
}

// Resume returns nil unless the answer is suspended.
func (r *Request) Resume() ResumeFunc { return r.resume }

// Finally calls f at once, or when a suspended answer is over. A stage defers it for whatever must
// last as long as a watch.
func (r *Request) Finally(f func()) {
	if r.resume == nil {
		f()
		return
	}
	r.deferred = append(r.deferred, f)
}
