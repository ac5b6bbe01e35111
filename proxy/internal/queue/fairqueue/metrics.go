package fairqueue

import (
	"github.com/prometheus/client_golang/prometheus"
)

// Collector exports a pool's use under its name. levels names its levels.
func (p *Pool) Collector(name string, levels func(int) string) prometheus.Collector {
	describe := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(metric, help, labels, prometheus.Labels{"pool": name})
	}
	limit := describe("seawall_admission_limit_seats", "Seats in a pool.")
	held := describe("seawall_admission_held_seats", "Seats in use.", "level")
	queued := describe("seawall_admission_queued_requests", "Requests that wait for a seat.", "level")
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		size, usage := p.Usage()
		out <- prometheus.MustNewConstMetric(limit, prometheus.GaugeValue, float64(size))
		for level, use := range usage {
			out <- prometheus.MustNewConstMetric(held, prometheus.GaugeValue, float64(use.Held), levels(level))
			out <- prometheus.MustNewConstMetric(queued, prometheus.GaugeValue, float64(use.Queued), levels(level))
		}
	})
}
