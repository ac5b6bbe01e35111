package storm

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// maxLabelled bounds the storms that metrics name, costliest first.
const maxLabelled = 20

// A Storm is a fleet that repeats a costly shape.
type Storm struct {
	Workload string
	Shape    exchange.Shape
	Clients  int
	// Cost is what its requests lately asked for in each second, as everything that people see has it.
	Cost float64
	// Demand is the smoothed measure of that by which it is judged, over all replicas, and
	// CostShare its part of the demand of all that is tracked.
	Demand, CostShare float64
	// Owner is nil until it is known.
	Owner *Owner

	tier    tier
	reviews bool
}

// OfReviews reports whether its clients only relay reviews about the workload.
func (s Storm) OfReviews() bool { return s.reviews }

// A Change is what has become of a storm.
type Change uint8

// The changes, in their order.
const (
	Started Change = iota
	OwnerFound
	Ended
)

type stormKey struct {
	workload string
	shape    exchange.Shape
}

type ongoing struct {
	peak    Storm
	started time.Time
}

// A reporter tells of each storm's start and end. Only Run's goroutine uses it.
type reporter struct {
	now                exchange.Clock
	listen             func(Storm, Change)
	log                *slog.Logger
	ongoing            map[stormKey]ongoing
	active             prometheus.Gauge
	started, ended     prometheus.Counter
	clients, costShare *prometheus.GaugeVec
	labelled           map[[2]string]bool
}

func newReporter(now exchange.Clock, listen func(Storm, Change), log *slog.Logger, registry prometheus.Registerer) *reporter {
	metrics, labels := promauto.With(registry), []string{"workload", "shape"}
	return &reporter{
		now:     now,
		listen:  listen,
		log:     log,
		active:  metrics.NewGauge(prometheus.GaugeOpts{Name: "seawall_storm_active", Help: "Storms in progress."}),
		started: metrics.NewCounter(prometheus.CounterOpts{Name: "seawall_storm_started_total", Help: "Storms that began."}),
		ended:   metrics.NewCounter(prometheus.CounterOpts{Name: "seawall_storm_ended_total", Help: "Storms that ended."}),
		clients: metrics.NewGaugeVec(prometheus.GaugeOpts{Name: "seawall_storm_clients", Help: "Clients in a storm."}, labels),
		costShare: metrics.NewGaugeVec(prometheus.GaugeOpts{
			Name: "seawall_storm_cost_ratio", Help: "A storm's part of the cost of all requests and events that are judged for storms.",
		}, labels),
	}
}

func (r *reporter) update(storms []Storm) {
	current := make(map[stormKey]ongoing, len(storms))
	for _, s := range storms {
		key := stormKey{s.Workload, s.Shape}
		o, known := r.ongoing[key]
		if !known {
			o.started = r.now()
			r.started.Inc()
			r.listen(s, Started)
			r.log.Warn("storm started", "workload", s.Workload, "shape", s.Shape.String(), "clients", s.Clients, "costShare", s.CostShare)
		}
		if owner := s.Owner; owner != nil && o.peak.Owner == nil {
			r.listen(s, OwnerFound)
			r.log.Warn("storm's owner found", "workload", s.Workload, "shape", s.Shape.String(), "kind", owner.Kind, "namespace", owner.Namespace, "name", owner.Name,
				"images", owner.Images, "otherImages", owner.OtherImages, "podsSince", owner.Since, "remedy", s.Shape.Remedy(true))
		}
		owner := cmp.Or(s.Owner, o.peak.Owner)
		if !known || s.Cost > o.peak.Cost {
			o.peak = s
		}
		o.peak.Owner = owner
		current[key] = o
	}
	for key, o := range r.ongoing {
		if _, goesOn := current[key]; !goesOn {
			r.ended.Inc()
			r.listen(o.peak, Ended)
			r.log.Info("storm ended", "workload", key.workload, "shape", key.shape.String(),
				"clients", o.peak.Clients, "costShare", o.peak.CostShare, "seconds", r.now().Sub(o.started).Seconds())
		}
	}
	r.ongoing = current
	r.label(storms)
	r.active.Set(float64(len(storms)))
}

func (r *reporter) label(storms []Storm) {
	labelled := map[[2]string]bool{}
	for _, s := range storms[:min(len(storms), maxLabelled)] {
		labels := [2]string{exchange.Text(s.Workload), s.Shape.String()}
		labelled[labels] = true
		r.clients.WithLabelValues(labels[:]...).Set(float64(s.Clients))
		r.costShare.WithLabelValues(labels[:]...).Set(s.CostShare)
	}
	for labels := range r.labelled {
		if !labelled[labels] {
			r.clients.DeleteLabelValues(labels[:]...)
			r.costShare.DeleteLabelValues(labels[:]...)
		}
	}
	r.labelled = labelled
}

// Covering returns the position of the narrowest storm that a workload's use of a shape is part
// of, or -1. A storm of reviews covers those of all who relay them.
func Covering(storms []Storm, workload string, shape exchange.Shape, demoted bool) int {
	found := -1
	for i, s := range storms {
		if (found < 0 || s.tier < storms[found].tier) && s.covers(workload, shape, demoted) {
			found = i
		}
	}
	return found
}

func (s Storm) covers(workload string, shape exchange.Shape, demoted bool) bool {
	switch {
	case s.reviews:
		return s.Shape.Verb == shape.Verb && s.Shape.Group == shape.Group && s.Shape.Resource == shape.Resource
	case s.Shape != shape:
		return false
	case s.tier == oneWorkload:
		return s.Workload == workload
	case s.tier == oneFamily:
		return s.Workload == familyOf(workload)
	default:
		return demoted
	}
}
