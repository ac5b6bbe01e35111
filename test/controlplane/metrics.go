package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Labels select the series that have all these label values.
type Labels map[string]string

// Metrics is one scrape of a Prometheus endpoint.
type Metrics struct {
	samples model.Vector
}

// Sum adds up the series of that name which match. Histograms appear under
// their _count, _sum and _bucket names. A metric that is absent sums to zero,
// as a counter does before its first event; Has tells the two apart.
func (m Metrics) Sum(name string, match Labels) float64 {
	var sum float64
	for _, sample := range m.samples {
		if matches(sample.Metric, name, match) {
			sum += float64(sample.Value)
		}
	}
	return sum
}

// Has reports whether the scrape holds any series of that name.
func (m Metrics) Has(name string) bool {
	for _, sample := range m.samples {
		if matches(sample.Metric, name, nil) {
			return true
		}
	}
	return false
}

func matches(series model.Metric, name string, match Labels) bool {
	if string(series[model.MetricNameLabel]) != name {
		return false
	}
	for label, value := range match {
		if string(series[model.LabelName(label)]) != value {
			return false
		}
	}
	return true
}

// scrape parses only the named counters and gauges, if any are named.
func scrape(ctx context.Context, client *http.Client, url string, only ...string) (Metrics, error) {
	text, err := get(ctx, client, url)
	if err != nil {
		return Metrics{}, err
	}
	if len(only) > 0 {
		text = linesOf(text, only)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return Metrics{}, fmt.Errorf("parse %s: %w", url, err)
	}
	var metrics Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return Metrics{}, fmt.Errorf("parse %s: %w", url, err)
		}
		metrics.samples = append(metrics.samples, samples...)
	}
	return metrics, nil
}

func linesOf(page []byte, names []string) (kept []byte) {
	for line := range bytes.Lines(page) {
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains(names, string(line[:end])) {
			kept = append(kept, line...)
		}
	}
	return kept
}
