package catalog

import (
	"context"
	"fmt"
	"io"

	"k8s.io/client-go/rest"
)

// The apiserver asks etcd for this at each scrape.
const databaseMetric = "apiserver_storage_size_bytes"

// DatabaseSize returns that of etcd's file, or of the largest if the apiserver has several.
func DatabaseSize(ctx context.Context, client rest.Interface) (size int64, _ error) {
	text, err := scrape(ctx, client)
	if err != nil {
		return 0, err
	}
	defer text.Close()
	families, err := parseOnly(io.LimitReader(text, maxMetricsSize), databaseMetric)
	for _, sample := range families[databaseMetric].GetMetric() {
		size = max(size, int64(sample.GetUntyped().GetValue()))
	}
	if err == nil && size == 0 {
		err = fmt.Errorf("the apiserver's metrics have no %s", databaseMetric)
	}
	return size, err
}
