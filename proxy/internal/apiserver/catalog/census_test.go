package catalog

import (
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestCensus(t *testing.T) {
	pods, widgets := schema.GroupResource{Resource: "pods"}, schema.GroupResource{Group: "example.com", Resource: "widgets"}
	for name, tt := range map[string]struct {
		metrics string
		cores   int
		want    map[schema.GroupResource]Size
	}{
		"current": {`# HELP apiserver_resource_objects Objects.
apiserver_resource_objects{group="",resource="pods"} 5000
apiserver_resource_objects{group="example.com",resource="widgets"} -1
apiserver_resource_objects_other 1
apiserver_resource_size_estimate_bytes{group="",resource="pods"} 2.05e+07
apiserver_watch_cache_initializations_total{group="",resource="pods"} 1
go_sched_gomaxprocs_threads 64
kubernetes_build_info{major="1",minor="34"} 1
`, 64, map[schema.GroupResource]Size{pods: {Counted: true, Objects: 5000, ObjectBytes: 4100, PagesCached: true}, widgets: {Uncached: true, ConsistentUncached: true}}},
		"old": {`apiserver_storage_objects{resource="widgets.example.com"} 7130
apiserver_watch_cache_initializations_total{resource="widgets.example.com"} 1
kubernetes_build_info{major="1",minor="29+"} 1
`, 0, map[schema.GroupResource]Size{widgets: {Counted: true, Objects: 7130, ConsistentUncached: true}}},
	} {
		got, err := readCensus(strings.NewReader(tt.metrics))
		if err != nil || got.cores != tt.cores || !maps.Equal(got.sizes, tt.want) {
			t.Errorf("%s: %+v, %v; want %d cores and %+v", name, got, err, tt.cores, tt.want)
		}
	}
}
