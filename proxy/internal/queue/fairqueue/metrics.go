package fairqueue

import (
	"github.com/prometheus/client_golang/prometheus"
)

// Collector exports a pool's use under its name. levels names its levels.
func (p *Pool) Collector(name string, levels func(int) string) prometheus.Collector {
	describe := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(metric, help, labels, prometheus.Labels{"pool": name})
	}
	limit := describe("seawall_admission_limit_seats", "Seats in a pool. A seat of the pool window is a core of the apiservers.")
	held := describe("seawall_admission_held_seats", "Seats in use.", "level")
	queued := describe("seawall_admission_queued_requests", "Requests that wait for a seat.", "level")
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, sample := range p.sample(limit, held, queued, levels) {
			out <- sample
		}
	})
}

func (p *Pool) sample(limit, held, queued *prometheus.Desc, levels func(int) string) []prometheus.Metric {
	now := p.lock()
	defer p.mu.Unlock()
	samples := []prometheus.Metric{prometheus.MustNewConstMetric(limit, prometheus.GaugeValue, p.limits.Seats)}
	for i, level := range p.levels {
		samples = append(samples, prometheus.MustNewConstMetric(held, prometheus.GaugeValue, p.load(level, now).seats(), levels(i)),
			prometheus.MustNewConstMetric(queued, prometheus.GaugeValue, float64(level.queued), levels(i)))
	}
	return samples
}
