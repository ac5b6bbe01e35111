// Package outcome counts and logs how requests end, and gives seawall's own answers the apiserver's headers.
package outcome

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Reporter is the outermost stage.
type Reporter struct {
	headers     *Headers
	log         *slog.Logger
	refusalLogs *rate.Limiter
	requests    *prometheus.CounterVec
	spared      *prometheus.CounterVec
	rejected    *prometheus.CounterVec
	durations   *prometheus.HistogramVec
	open        [exchange.Kinds]prometheus.Gauge
	// latest spares the search by labels while an outcome repeats.
	latest [exchange.Levels][exchange.Kinds]atomic.Pointer[series]
}

type series struct {
	status    int
	requests  prometheus.Counter
	durations prometheus.Observer // nil for watches and streams
}

// New returns a reporter.
func New(headers *Headers, log *slog.Logger, registry prometheus.Registerer) *Reporter {
	metrics := promauto.With(registry)
	r := &Reporter{
		headers:     headers,
		log:         log,
		refusalLogs: rate.NewLimiter(1, 10), // a storm must not become a storm of logs
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_proxy_requests_total",
			Help: "Finished requests. Code 0 means that it was cancelled before an answer.",
		}, []string{"level", "kind", "code"}),
		rejected: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_admission_rejected_requests_total",
			Help: "Requests that seawall itself refused.",
		}, []string{"level", "reason"}),
		spared: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_observe_spared_requests_total",
			Help: "Measures that --observe kept seawall from taking.",
		}, []string{"level", "measure"}),
		durations: metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "seawall_proxy_request_duration_seconds",
			Help:    "Time from a request's arrival to its end, watches and streams aside.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}, []string{"level", "kind"}),
	}
	open := metrics.NewGaugeVec(prometheus.GaugeOpts{
		Name: "seawall_proxy_open_requests",
		Help: "Requests in progress.",
	}, []string{"kind"})
	for kind := range r.open {
		r.open[kind] = open.WithLabelValues(exchange.Kind(kind).String())
	}
	return r
}

// Wrap puts the stage before next.
func (r *Reporter) Wrap(next exchange.Handler) exchange.Handler {
	next = r.headers.wrap(next)
	return func(w http.ResponseWriter, req *exchange.Request) {
		r.open[req.Kind].Inc()
		defer req.Finally(func() { r.finish(req) }) // an aborted response ends in a panic
		next(w, req)
		if req.Status == 0 {
			// Returning would send an empty 200 to a client that is still listening.
			panic(http.ErrAbortHandler)
		}
	}
}

func (r *Reporter) seriesOf(req *exchange.Request) *series {
	latest := &r.latest[req.Level][req.Kind]
	if s := latest.Load(); s != nil && s.status == req.Status {
		return s
	}
	level, kind := req.Level.String(), req.Kind.String()
	s := &series{status: req.Status, requests: r.requests.WithLabelValues(level, kind, strconv.Itoa(req.Status))}
	if req.Kind != exchange.Watch && req.Kind != exchange.Stream {
		s.durations = r.durations.WithLabelValues(level, kind)
	}
	latest.Store(s)
	return s
}

func (r *Reporter) finish(req *exchange.Request) {
	r.open[req.Kind].Dec()
	level, elapsed := req.Level.String(), time.Since(req.Arrived)
	series := r.seriesOf(req)
	series.requests.Inc()
	if series.durations != nil {
		series.durations.Observe(elapsed.Seconds())
	}

	severity, message, reason := slog.LevelDebug, "request", req.Refusal
	spared := req.Spared
	if measure := req.ObservedRule.Reason; measure != "" {
		spared = append([]exchange.Reason{measure}, spared...)
	}
	for _, measure := range spared {
		r.spared.WithLabelValues(level, string(measure)).Inc()
		message, reason = "request spared", measure
	}
	if req.Refusal != "" {
		r.rejected.WithLabelValues(level, string(req.Refusal)).Inc()
		message, reason = "request refused", req.Refusal
	}
	if reason != "" && r.refusalLogs.Allow() {
		severity = slog.LevelInfo
	}
	if r.log.Enabled(context.Background(), severity) {
		// Never the query or a header: either can hold a token.
		r.log.LogAttrs(context.Background(), severity, message,
			slog.String("method", exchange.Clip(req.Method)), slog.String("path", exchange.Clip(req.URL.Path)),
			slog.Int("code", req.Status), slog.String("reason", string(reason)),
			slog.String("workload", exchange.Clip(req.Client.Workload)), slog.String("client", exchange.Clip(req.Client.Name)),
			slog.String("priority", level), slog.String("source", req.Source.Addr().String()),
			slog.Float64("seconds", elapsed.Seconds()))
	}
}
