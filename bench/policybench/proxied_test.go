package policybench

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/test/controlplane"
)

const (
	// A busy seawall spends less on each request than one that wakes for each, so
	// many clients make the comparison harder for the matcher.
	clients = 16
	// Process CPU time has steps of 10 ms, and these take seconds.
	warmUpGETs, measuredGETs = 1600, 32_000
)

// proxiedGETTime returns seawall's CPU time for one GET of a small object. Its
// servers have stopped when it returns.
func proxiedGETTime(b *testing.B) time.Duration {
	if controlplane.RaceDetectorEnabled() {
		b.Skip("the race detector distorts both figures")
	}
	cp, err := controlplane.Start(b.Context(), controlplane.Options{})
	check(b, err)
	defer func() { check(b, cp.Stop()) }()
	s, err := cp.StartSeawall(b.Context(), controlplane.SeawallOptions{})
	check(b, err)
	fleet := make([]*http.Client, clients)
	for i := range fleet {
		fleet[i], err = s.HTTPClient(cp.Admin)
		check(b, err)
	}
	cpuSecondsAfter := func(requests int) float64 {
		var sending errgroup.Group
		for _, client := range fleet {
			sending.Go(func() error { return repeatGET(client, s.URL+"/api/v1/namespaces/default", requests/clients) })
		}
		check(b, sending.Wait())
		metrics, err := s.Metrics(b.Context())
		check(b, err)
		return metrics.Sum("process_cpu_seconds_total", nil)
	}
	before := cpuSecondsAfter(warmUpGETs)
	spent := cpuSecondsAfter(measuredGETs) - before
	if spent <= 0 {
		b.Fatal("seawall reports no CPU time on this system")
	}
	return time.Duration(spent * float64(time.Second) / measuredGETs)
}

func repeatGET(client *http.Client, url string, times int) error {
	for range times {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", url, response.Status)
		}
	}
	return nil
}
