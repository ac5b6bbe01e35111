package window

import (
	"iter"

	"github.com/prometheus/client_golang/prometheus"
)

// Of returns an upstream's window, for all replicas together, or zero.
func (w *Window) Of(upstream string) float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range w.upstreams {
		if u.Name == upstream {
			return u.window
		}
	}
	return 0
}

// Collector exports the feedback of every window's upstreams.
func Collector(windows iter.Seq[*Window]) prometheus.Collector {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"upstream"}, nil)
	}
	gauges := [...]*prometheus.Desc{
		describe("seawall_upstream_heavy_limit_seats", "An apiserver's window, in cores: how many large LISTs it is given at once."),
		describe("seawall_upstream_added_delay_seconds", "How much longer than at best a light read takes."),
		describe("seawall_upstream_work_limit_seconds", "The same window, as the price of the small requests that fill it."),
	}
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		samples := map[string][len(gauges)]float64{} // one that moves between groups is briefly in both
		for w := range windows {
			w.mu.Lock()
			for _, u := range w.upstreams {
				samples[u.Name] = [...]float64{u.window, u.added.Seconds(), u.window * w.config.AllowedDelay.Seconds()}
			}
			w.mu.Unlock()
		}
		for name, values := range samples {
			for i, gauge := range gauges {
				out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, values[i], name)
			}
		}
	})
}
