package report

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const progressInterval = 5 * time.Second

// Progress prints whole lines, which read as well in a log as on a terminal.
type Progress struct {
	out   io.Writer
	start time.Time
}

// NewProgress starts the clock that its lines show.
func NewProgress(out io.Writer) *Progress {
	return &Progress{out: out, start: time.Now()}
}

// Step announces what happens next.
func (p *Progress) Step(text string) {
	fmt.Fprintf(p.out, "[%3.0fs] %s\n", time.Since(p.start).Seconds(), text)
}

// During runs all the work at once, and prints status at intervals until it is done.
func (p *Progress) During(status func() string, work ...func()) {
	var running sync.WaitGroup
	for _, w := range work {
		running.Go(w)
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.Step("  " + status())
		case <-done:
			return
		}
	}
}
