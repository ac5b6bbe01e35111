package scenario

import (
	"context"
	"fmt"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// spareGoroutines covers a probe or a scrape that is under way.
	spareGoroutines = 8
	// An idle connection to an apiserver has a reader, and over HTTP/1.1 a writer.
	goroutinesPerConnection = 2
)

// A footprint is what seawall holds at one moment, by its own metrics.
type footprint struct {
	resident, live                           int64 // bytes
	goroutines, clients, upstreams, requests int
	stage, shed                              int
}

func footprintOf(ctx context.Context, s *controlplane.Seawall) (footprint, error) {
	metrics, err := s.Metrics(ctx)
	count := func(name string) int { return int(metrics.Sum(name, nil)) }
	return footprint{
		resident:   int64(count("process_resident_memory_bytes")),
		live:       int64(count("seawall_memory_live_bytes")),
		goroutines: count("go_goroutines"),
		clients:    count("seawall_connections_open"),
		upstreams:  count("seawall_upstream_open_connections"),
		requests:   count("seawall_proxy_open_requests"),
		stage:      count("seawall_memory_shedding_stage"),
		shed:       int(metrics.Sum("seawall_admission_rejected_requests_total", controlplane.Labels{"reason": "memory"})),
	}, err
}

func (f footprint) String() string {
	return fmt.Sprintf("%s resident, %s live, stage %d, %s goroutines, %s open requests, %s client and %s upstream connections",
		mebibytes(f.resident), mebibytes(f.live), f.stage,
		report.Count(f.goroutines), report.Count(f.requests), report.Count(f.clients), report.Count(f.upstreams))
}

func mebibytes(bytes int64) string { return report.Once(bytes).Format(report.Mebibytes) }

// peakOf takes the most of each figure.
func peakOf(samples ...footprint) (peak footprint) {
	for _, f := range samples {
		peak = footprint{
			max(peak.resident, f.resident), max(peak.live, f.live),
			max(peak.goroutines, f.goroutines), max(peak.clients, f.clients), max(peak.upstreams, f.upstreams), max(peak.requests, f.requests),
			max(peak.stage, f.stage), max(peak.shed, f.shed),
		}
	}
	return peak
}

// backTo fails while f holds more than base did. With pooled, it allows for idle
// connections to the apiserver, which seawall keeps for over a minute.
func (f footprint) backTo(base footprint, pooled bool) error {
	if pooled && f.upstreams > base.upstreams {
		base.goroutines += goroutinesPerConnection * (f.upstreams - base.upstreams)
		base.upstreams = f.upstreams
	}
	if f.stage > 0 || f.requests > base.requests || f.clients > base.clients || f.upstreams > base.upstreams ||
		f.goroutines > base.goroutines+spareGoroutines {
		return fmt.Errorf("seawall has %s; want %s", f, base)
	}
	return nil
}
