package copies

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/mirror/follow"
)

// A Status describes one copy. That of a listed resource which the cluster does not serve
// has no version, and its encoding means nothing.
type Status struct {
	Key
	State State
	// Problem says why it is not open. It may quote the apiserver.
	Problem                         string
	Objects, Bytes, Watches, Served int64
	// Lag is the most by which it can be behind etcd: the time since the last proof began.
	Lag time.Duration
}

// Statuses returns every copy that is open, or has lately been tried, in order.
func (s *Set) Statuses() (all []Status) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key, e := range s.entries {
		stand := e.stand.Load()
		status := Status{Key: key, State: stand.state, Watches: e.watches.Load(), Served: e.served.Load()}
		if stand.problem != nil {
			status.Problem = stand.problem.Error()
		}
		if c := stand.copy; c != nil {
			status.Objects, status.Lag = int64(c.Store.Latest().Len()), time.Since(cmp.Or(c.Proved(), stand.began))
			status.Bytes, _ = c.Store.Memory()
		}
		all = append(all, status)
	}
	for _, resource := range s.missing {
		all = append(all, Status{Key: Key{Resource: resource.WithVersion("")}, State: NotServed, Problem: follow.ErrNotServed.Error()})
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(strings.Compare(a.Resource.GroupResource().String(), b.Resource.GroupResource().String()),
			strings.Compare(a.Resource.Version, b.Resource.Version), cmp.Compare(a.Encoding, b.Encoding))
	})
	return all
}

// Memory returns what the copies have reserved, and the most that they may.
func (s *Set) Memory() (reserved, share int64) { return s.reserved.Load(), s.config.Memory }

func (s *Set) register(registry prometheus.Registerer) {
	metrics := promauto.With(registry)
	s.endings = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_mirror_copies_ended_total",
		Help: "Copies that were closed or could not be opened, by state: idle, dropped, forbidden, too-large, not-served or failed.",
	}, []string{"state"})
	for _, state := range []State{Idle, Dropped, Forbidden, TooLarge, NotServed, Failed} {
		s.endings.WithLabelValues(string(state))
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_mirror_memory_limit_bytes", Help: "The memory that all copies together may reserve."},
		func() float64 { return float64(s.config.Memory) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_mirror_memory_reserved_bytes", Help: "What the copies would take with full rings of events."},
		func() float64 { return float64(s.reserved.Load()) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_mirror_wanted_memory_limit_bytes", Help: "A memory limit within which the copies that are too large would fit, or 0 if all do."},
		func() float64 { return float64(s.wantedLimit()) })
	registry.MustRegister(collector{s})
}

func describe(name, help string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"resource", "version", "encoding"}, more...), nil)
}

var (
	stateGauge = describe("seawall_mirror_copy_state", "1 for the state of each copy that is open or has lately been tried.", "state")
	openGauges = [...]*prometheus.Desc{
		describe("seawall_mirror_copy_objects", "Objects in an open copy."),
		describe("seawall_mirror_copy_bytes", "Memory that an open copy takes, with its ring of events."),
		describe("seawall_mirror_copy_watches", "Watches that a copy serves."),
		describe("seawall_mirror_copy_lag_seconds", "The most by which a copy can be behind etcd: the age of its last proof."),
	}
)

type collector struct{ set *Set }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range append(openGauges[:], stateGauge) {
		out <- gauge
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, s := range c.set.Statuses() {
		labels := []string{s.Resource.GroupResource().String(), s.Resource.Version, s.Encoding.String()}
		out <- prometheus.MustNewConstMetric(stateGauge, prometheus.GaugeValue, 1, append(labels, string(s.State))...)
		if s.State != Open {
			continue
		}
		for i, value := range [...]float64{float64(s.Objects), float64(s.Bytes), float64(s.Watches), s.Lag.Seconds()} {
			out <- prometheus.MustNewConstMetric(openGauges[i], prometheus.GaugeValue, value, labels...)
		}
	}
}
