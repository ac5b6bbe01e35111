package history

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// maxUnwritten is how many minutes wait in memory for a disk that fails or hangs.
	maxUnwritten = 10
	// lastWriteWait is how long a shutdown waits for the disk.
	lastWriteWait = 2 * time.Second
)

// Config sets up an Archive.
type Config struct {
	Sources
	Dir string
	// MaxSize bounds the files. With zero there are none, and only the last minutes are kept.
	MaxSize int64
	Log     *slog.Logger
}

// An Archive is a running seawall's history.
type Archive struct {
	disk      disk
	started   time.Time
	log       *slog.Logger
	errorLogs rate.Sometimes
	lost      prometheus.Counter
	noted     chan *policyv1.WatchEventsResponse
	closed    chan struct{} // tells of a minute to write
	reading   chan struct{} // lets one query at a time have a processor

	mu        sync.Mutex
	recorder  *Recorder
	unwritten []*policyv1.History
	// lastLost is the end of the latest minute that was never written, and failure the last write's error.
	lastLost time.Time
	failure  error
}

// New returns an archive that needs Run.
func New(config Config, registry prometheus.Registerer) *Archive {
	a := &Archive{
		disk: disk{dir: config.Dir, maxSize: config.MaxSize}, log: config.Log, errorLogs: rate.Sometimes{Interval: 10 * time.Minute},
		noted:   make(chan *policyv1.WatchEventsResponse, maxEventsInAMinute),
		started: time.Now(), closed: make(chan struct{}, 1), reading: make(chan struct{}, 1),
		lost: promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "seawall_history_lost_minutes_total", Help: "Minutes of history that were dropped without being written."}),
	}
	a.recorder = NewRecorder(config.Sources, a.started, a.queue)
	return a
}

// queue is called with the mutex held.
func (a *Archive) queue(record *policyv1.History) {
	if len(a.unwritten) == maxUnwritten {
		a.lastLost, a.unwritten = a.unwritten[0].Until.AsTime(), slices.Delete(a.unwritten, 0, 1)
		a.lost.Inc()
	}
	a.unwritten = append(a.unwritten, record)
	select {
	case a.closed <- struct{}{}:
	default:
	}
}

// Note keeps an event, unless the store or the record of storms has it anyway. It never waits,
// since a request that cannot dial an upstream brings one.
func (a *Archive) Note(event *policyv1.WatchEventsResponse) {
	if event.GetUpstreamChanged() == nil && event.GetBlockExpired() == nil && event.GetEtcdGrowth() == nil {
		return
	}
	select {
	case a.noted <- event:
	default:
	}
}

// Run records until ctx ends, and then writes the last part of a minute.
func (a *Archive) Run(ctx context.Context) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		for range a.closed {
			a.writeAll()
		}
	}()
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	for running := true; running; {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			running = false
		}
		a.mu.Lock()
		for len(a.noted) > 0 {
			a.recorder.Note(<-a.noted)
		}
		if a.recorder.Tick(time.Now()); !running {
			a.recorder.Close()
		}
		a.mu.Unlock()
	}
	close(a.closed)
	select {
	case <-written:
	case <-time.After(lastWriteWait):
	}
}

func (a *Archive) writeAll() {
	for a.disk.maxSize > 0 {
		a.mu.Lock()
		waiting := slices.Clone(a.unwritten)
		a.mu.Unlock()
		if len(waiting) == 0 {
			return
		}
		err := a.disk.write(waiting[0])
		a.mu.Lock()
		if a.failure = err; err == nil {
			a.unwritten = slices.DeleteFunc(a.unwritten, func(record *policyv1.History) bool { return record == waiting[0] })
		}
		a.mu.Unlock()
		if err != nil {
			a.errorLogs.Do(func() { a.log.Error("cannot write history; requests are not affected", "error", err) })
			return
		}
	}
}

// Since returns a summary of this replica's minutes that reach past a moment.
func (a *Archive) Since(ctx context.Context, since time.Time) (*Summary, error) {
	select {
	case a.reading <- struct{}{}:
		defer func() { <-a.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	summary := NewSummary()
	inMemory, boundary := a.inMemory(summary, since)
	err := a.disk.read(ctx, since, func(record *policyv1.History) {
		// Any later one is in memory too, or began after the question.
		if !record.GetUntil().AsTime().After(boundary) {
			summary.AddLater(record)
		}
	}, summary.AddGap)
	for _, record := range inMemory {
		if record.Until.AsTime().After(since) {
			summary.AddLater(record)
		}
	}
	// A restart ends a storm without a record that says so.
	for _, storm := range summary.sum.Storms {
		storm.Ongoing = storm.Ongoing && storm.Named.AsTime().After(a.started)
	}
	return summary, err
}

// inMemory returns the minutes that the disk may lack, and the moment up to which it has them all.
func (a *Archive) inMemory(summary *Summary, since time.Time) (records []*policyv1.History, boundary time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.disk.maxSize == 0:
		summary.AddGap(fmt.Sprintf("With --history-max-size=0, only the last %d minutes are kept.", maxUnwritten))
	case a.lastLost.After(since):
		summary.AddGap(fmt.Sprintf("Some minutes before %s could not be written.", a.lastLost.Format(time.RFC3339)))
	}
	if a.failure != nil {
		summary.AddGap("History is not being written: " + exchange.Text(a.failure.Error()))
	}
	records, boundary = slices.Clone(a.unwritten), a.recorder.ticked.AsTime()
	if present := a.recorder.soFar(); present != nil {
		records = append(records, present)
	}
	if len(records) > 0 {
		boundary = records[0].Until.AsTime().Add(-time.Nanosecond)
	}
	return records, boundary
}
