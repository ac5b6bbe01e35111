package catalog

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

const (
	maxMetricsSize = 256 << 20
	// From this minor version on, consistent LISTs are read from the watch cache.
	consistentFromCache = 31
	// From this one on, later pages are read from the watch cache's snapshots.
	pagesFromCache = 34
)

// The metrics that a census reads.
const (
	objectsMetric      = "apiserver_resource_objects"
	olderObjectsMetric = "apiserver_storage_objects"
	totalSizeMetric    = "apiserver_resource_size_estimate_bytes"
	watchCacheMetric   = "apiserver_watch_cache_initializations_total"
	buildMetric        = "kubernetes_build_info"
	processorsMetric   = "go_sched_gomaxprocs_threads"
	longRunningMetric  = "apiserver_longrunning_requests"
)

// A Size describes a resource.
type Size struct {
	// Counted says that Objects is known. ObjectBytes is their mean size, or zero.
	Counted              bool
	Objects, ObjectBytes int64
	// Uncached says that every LIST is read from etcd, and ConsistentUncached
	// that those with no resourceVersion are.
	Uncached, ConsistentUncached bool
	// PagesCached says that later pages are not.
	PagesCached bool
}

type census struct {
	sizes map[schema.GroupResource]Size
	// watches counts those that are open on this apiserver.
	cores, watches int
}

func scrape(ctx context.Context, client rest.Interface) (io.ReadCloser, error) {
	return client.Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").SetHeader("Accept-Encoding", "identity").Stream(ctx)
}

func takeCensus(ctx context.Context, client rest.Interface) (*census, error) {
	text, err := scrape(ctx, client)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	return readCensus(io.LimitReader(text, maxMetricsSize))
}

func readCensus(text io.Reader) (*census, error) {
	families, err := parseOnly(text, objectsMetric, olderObjectsMetric, totalSizeMetric, watchCacheMetric, buildMetric, processorsMetric, longRunningMetric)
	if err != nil {
		return nil, err
	}
	c := &census{sizes: map[schema.GroupResource]Size{}}
	for _, sample := range families[processorsMetric].GetMetric() {
		c.cores = int(sample.GetUntyped().GetValue())
	}
	for _, sample := range families[longRunningMetric].GetMetric() {
		if label(sample, "verb") == "WATCH" {
			c.watches += int(sample.GetUntyped().GetValue())
		}
	}
	olderThan := func(version int) bool {
		return slices.ContainsFunc(families[buildMetric].GetMetric(), func(sample *dto.Metric) bool {
			minor, err := strconv.Atoi(strings.TrimSuffix(label(sample, "minor"), "+"))
			return err == nil && minor < version
		})
	}
	update := func(metric string, change func(*Size, int64)) {
		for _, sample := range families[metric].GetMetric() {
			resource := schema.ParseGroupResource(label(sample, "resource")) // older servers join the two
			if group := label(sample, "group"); group != "" {
				resource.Group = group
			}
			size, known := c.sizes[resource]
			if !known {
				size = Size{Uncached: true, ConsistentUncached: true}
			}
			change(&size, int64(sample.GetUntyped().GetValue()))
			c.sizes[resource] = size
		}
	}
	count := func(size *Size, objects int64) { size.Counted, size.Objects = objects >= 0, max(objects, 0) } // -1 reports an error
	update(olderObjectsMetric, count)
	update(objectsMetric, count)
	update(totalSizeMetric, func(size *Size, total int64) {
		if size.Objects > 0 {
			size.ObjectBytes = max(total, 0) / size.Objects
		}
	})
	update(watchCacheMetric, func(size *Size, _ int64) {
		size.Uncached, size.ConsistentUncached, size.PagesCached = false, olderThan(consistentFromCache), !olderThan(pagesFromCache)
	})
	return c, nil
}

// parseOnly skips the megabytes of histograms around the named metrics.
func parseOnly(text io.Reader, names ...string) (map[string]*dto.MetricFamily, error) {
	var wanted bytes.Buffer
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		line := lines.Bytes()
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains(names, string(line[:end])) {
			wanted.Write(line)
			wanted.WriteByte('\n')
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(&wanted)
}

func label(sample *dto.Metric, name string) string {
	for _, pair := range sample.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
