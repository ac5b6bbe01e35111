package capacity

import (
	"iter"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector exports the limits of every tracker's upstreams.
func Collector(trackers iter.Seq[*Tracker]) prometheus.Collector {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"upstream"}, nil)
	}
	gauges := [...]*prometheus.Desc{
		describe("seawall_upstream_heavy_limit_seats", "Seats for heavy loads that an apiserver is given."),
		describe("seawall_upstream_added_delay_seconds", "How much longer than at best a light read takes."),
		describe("seawall_upstream_work_limit_seconds", "Estimated work that an apiserver is given at once, apart from heavy loads."),
	}
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		samples := map[string][len(gauges)]float64{} // one that moves between groups is briefly in both
		for t := range trackers {
			t.mu.Lock()
			for _, u := range t.upstreams {
				samples[u.Name] = [...]float64{
					float64(u.limit.seats), (u.limit.typical - u.limit.baseline()).Seconds(), u.budget.work(t.tolerances.Usual, u.cores).Seconds(),
				}
			}
			t.mu.Unlock()
		}
		for name, values := range samples {
			for i, gauge := range gauges {
				out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, values[i], name)
			}
		}
	})
}
