package load

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Timeout is how long after it was due a request counts as failed.
const Timeout = 5 * time.Second

// A Cause is why requests failed: an HTTP status code or one of the constants.
type Cause string

// The causes that scenarios tell apart.
const (
	Throttled Cause = "429"
	TimedOut  Cause = "timeout"
	Other     Cause = "other"
)

// A Recorder collects the outcomes of one kind of request. The zero value is
// ready for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	samples  []Sample
	failures map[Cause]Failures
}

// A Sample is one request, whether or not it succeeded.
type Sample struct {
	Due     time.Time
	Latency time.Duration
	Failed  bool
}

// Failures counts the requests that failed for one cause.
type Failures struct {
	Count int
	// First is the text of the first one's error.
	First string
}

// Measure sends a request that was due at the given time, records the outcome
// and reports whether it succeeded.
func (r *Recorder) Measure(ctx context.Context, due time.Time, send func(context.Context) error) bool {
	return r.MeasureWithin(ctx, due, Timeout, send)
}

// MeasureWithin is Measure with another timeout.
func (r *Recorder) MeasureWithin(ctx context.Context, due time.Time, timeout time.Duration, send func(context.Context) error) bool {
	ctx, cancel := context.WithDeadline(ctx, due.Add(timeout))
	defer cancel()
	err := send(ctx)
	latency := time.Since(due)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.samples = append(r.samples, Sample{due, latency, err != nil})
	if err == nil {
		return true
	}
	if r.failures == nil {
		r.failures = map[Cause]Failures{}
	}
	cause := causeOf(err)
	failures := r.failures[cause]
	failures.Count++
	if failures.Count == 1 {
		failures.First = err.Error()
	}
	r.failures[cause] = failures
	return false
}

func causeOf(err error) Cause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return Cause(strconv.Itoa(int(status.ErrStatus.Code)))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return TimedOut
	}
	return Other
}

// A Summary describes the requests that have finished.
type Summary struct {
	Sent, Failed int
	Failures     map[Cause]Failures
	// The percentiles include failed requests, so timeouts raise them.
	P50, P99, Max time.Duration
}

// Served counts the requests that succeeded.
func (s Summary) Served() int { return s.Sent - s.Failed }

// FailedPart is from 0 to 1.
func (s Summary) FailedPart() float64 { return float64(s.Failed) / float64(max(s.Sent, 1)) }

// Samples returns the requests that have finished.
func (r *Recorder) Samples() []Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.samples)
}

// Summary may be called while requests are still being measured.
func (r *Recorder) Summary() Summary {
	r.mu.Lock()
	latencies, failures := make([]time.Duration, len(r.samples)), maps.Clone(r.failures)
	for i, sample := range r.samples {
		latencies[i] = sample.Latency
	}
	r.mu.Unlock()

	slices.Sort(latencies)
	s := Summary{Sent: len(latencies), Failures: failures, P50: percentile(latencies, 50), P99: percentile(latencies, 99)}
	s.Max = percentile(latencies, 100)
	for _, f := range failures {
		s.Failed += f.Count
	}
	return s
}

// percentile uses the nearest rank, so its result was really observed.
func percentile(sorted []time.Duration, p float64) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(math.Ceil(p*float64(len(sorted))/100))-1]
}
