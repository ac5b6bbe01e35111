package h2

import "sync"

// maxIdleWorkers bounds the stacks that are kept for nothing.
const maxIdleWorkers = 256

// workers run responses on goroutines that have run others, since a new one would first copy its
// stack several times as that grows.
type workers struct {
	mu      sync.Mutex
	keeping bool
	// idle ends with the one that ran last, whose stack is warmest.
	idle []chan *response
}

// keep says whether idle workers stay.
func (w *workers) keep(keeping bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keeping = keeping; !keeping {
		for _, next := range w.idle {
			close(next)
		}
		w.idle = nil
	}
}

func (w *workers) start(r *response) {
	if next := w.take(); next != nil {
		next <- r
		return
	}
	go func(r *response) {
		for next := make(chan *response, 1); r != nil; r = <-next {
			if r.run(); !w.offer(next) {
				return
			}
		}
	}(r)
}

func (w *workers) take() (next chan *response) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.idle) - 1; last >= 0 {
		next, w.idle = w.idle[last], w.idle[:last]
	}
	return next
}

func (w *workers) offer(next chan *response) (kept bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if kept = w.keeping && len(w.idle) < maxIdleWorkers; kept {
		w.idle = append(w.idle, next)
	}
	return kept
}
