package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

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

func scrape(ctx context.Context, client *http.Client, url string) (Metrics, error) {
	text, err := get(ctx, client, url)
	if err != nil {
		return Metrics{}, err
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
