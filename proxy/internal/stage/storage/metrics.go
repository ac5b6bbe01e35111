package storage

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// mostSeries bounds each metric that has a workload's name.
const mostSeries = 50

var (
	byWriter    = []string{"workload", "resource"}
	sizeDesc    = prometheus.NewDesc("seawall_etcd_size_bytes", "The size of the file of the cluster's etcd, as an apiserver last reported it.", nil, nil)
	quotaDesc   = prometheus.NewDesc("seawall_etcd_quota_bytes", "The value of --etcd-quota, or 0.", nil, nil)
	growthDesc  = prometheus.NewDesc("seawall_etcd_growth_bytes_per_second", "How fast a workload grows the cluster's etcd. It is 0 unless that has been named for it.", byWriter, nil)
	writtenDesc = prometheus.NewDesc("seawall_workload_written_bytes_total", "The objects that the apiserver stored, each revision in full, for the 50 that wrote most.", byWriter, nil)
	errorsDesc  = prometheus.NewDesc("seawall_workload_upstream_errors_total", "Answers of 5xx from the apiservers, for the 50 that got most.", byWriter, nil)
)

type collector struct{ *Guard }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{sizeDesc, quotaDesc, growthDesc, writtenDesc, errorsDesc} {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	growths, written, errors := map[[2]string]float64{}, map[[2]string]float64{}, map[[2]string]float64{}
	c.mu.Lock()
	size := c.size
	for key, w := range c.writers {
		labels, growth := [2]string{exchange.Text(key.workload), exchange.Text(key.resource.String())}, 0.0
		if w.period.named {
			growth = c.growthOf(key, w).BytesPerSecond
		}
		if w.written > 0 {
			growths[labels], written[labels] = growths[labels]+growth, written[labels]+float64(w.written)
		}
		if w.errors > 0 {
			errors[labels] += float64(w.errors)
		}
	}
	c.mu.Unlock()
	metrics <- prometheus.MustNewConstMetric(sizeDesc, prometheus.GaugeValue, float64(size))
	metrics <- prometheus.MustNewConstMetric(quotaDesc, prometheus.GaugeValue, float64(c.config.Quota))
	largest := func(desc *prometheus.Desc, kind prometheus.ValueType, values map[[2]string]float64) {
		all := slices.SortedFunc(maps.Keys(values), func(a, b [2]string) int {
			return cmp.Or(cmp.Compare(values[b], values[a]), cmp.Compare(written[b], written[a]))
		})
		for _, labels := range all[:min(len(all), mostSeries)] {
			metrics <- prometheus.MustNewConstMetric(desc, kind, values[labels], labels[:]...)
		}
	}
	largest(growthDesc, prometheus.GaugeValue, growths)
	largest(writtenDesc, prometheus.CounterValue, written)
	largest(errorsDesc, prometheus.CounterValue, errors)
}
