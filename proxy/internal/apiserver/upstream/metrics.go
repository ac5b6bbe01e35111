package upstream

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct{ retried, retriesDenied prometheus.Counter }

func newMetrics(s *Set, registry prometheus.Registerer) metrics {
	each := func(name, help string, kind prometheus.ValueType, value func(*Upstream) int) {
		description := prometheus.NewDesc(name, help, []string{"upstream", "group"}, nil)
		registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			for _, u := range s.All() {
				out <- prometheus.MustNewConstMetric(description, kind, float64(value(u)), u.Host, u.Group)
			}
		}))
	}
	each("seawall_upstream_requests_total", "Requests sent to an apiserver, probes aside.", prometheus.CounterValue,
		func(u *Upstream) int { return int(u.requests.Load()) })
	each("seawall_upstream_open_watches", "Watches that are open on an apiserver.", prometheus.GaugeValue, (*Upstream).Watches)
	each("seawall_upstream_open_connections", "Connections to an apiserver.", prometheus.GaugeValue,
		func(u *Upstream) int { return u.sockets.count() })
	each("seawall_upstream_ready", "1 while an apiserver passes its health probe.", prometheus.GaugeValue, func(u *Upstream) int {
		if u.Ready() {
			return 1
		}
		return 0
	})
	retries := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_upstream_retries_total", Help: "Reads that got no answer, by result: sent elsewhere, or over-budget.",
	}, []string{"result"})
	return metrics{retries.WithLabelValues("sent"), retries.WithLabelValues("over-budget")}
}
