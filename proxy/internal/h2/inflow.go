package h2

// mostOwed bounds how much of a window is gathered for one update.
const mostOwed = 128 << 10

// An inflow is how much the peer may still send.
type inflow struct{ step, available, owed int32 }

func newInflow(size int) inflow {
	return inflow{step: int32(min(size/4, mostOwed)), available: int32(size)}
}

// take reports whether the peer has kept within the window.
func (f *inflow) take(bytes int) bool {
	if bytes > int(f.available) {
		return false
	}
	f.available -= int32(bytes)
	return true
}

// give returns the increment that is now worth a frame, or zero.
func (f *inflow) give(bytes int) (increment int32) {
	if f.owed += int32(bytes); f.owed >= min(f.step, f.available) {
		increment, f.owed = f.owed, 0
		f.available += increment
	}
	return increment
}
