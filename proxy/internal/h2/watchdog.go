package h2

import (
	"sync"
	"time"
)

// A watchdog acts when something has lasted too long. It is started far more often than that
// happens, so it moves its timer only when that fires. All of it runs under one mutex.
type watchdog struct {
	limit        time.Duration
	since        time.Time
	timer        *time.Timer
	armed, ended bool
}

func (w *watchdog) init(mu *sync.Mutex, limit time.Duration, expire func()) {
	w.limit, w.armed = limit, true
	w.timer = time.AfterFunc(limit, func() {
		mu.Lock()
		defer mu.Unlock()
		w.armed = false
		switch left := w.limit - time.Since(w.since); {
		case w.since.IsZero(), w.ended:
		case left > 0:
			w.arm(left)
		default:
			w.stop()
			expire()
		}
	})
}

func (w *watchdog) arm(after time.Duration) {
	if !w.armed && !w.ended {
		w.armed = true
		w.timer.Reset(after)
	}
}

func (w *watchdog) start() {
	w.since = time.Now()
	w.arm(w.limit)
}

func (w *watchdog) stop() { w.since = time.Time{} }

// end lets go of the timer for good.
func (w *watchdog) end() {
	w.ended = true
	w.timer.Stop()
}
