package policybench

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"seawall.dev/seawall/policy"
)

func BenchmarkMatchAgainstProxiedGET(b *testing.B) {
	proxied, requests := proxiedGETTime(b), newRequests()
	for _, percent := range []int{0, 10, 50, 100} {
		b.Run(fmt.Sprintf("wildcards=%d%%", percent), func(b *testing.B) {
			matcher, err := policy.NewMatcher(newPolicy(percent))
			check(b, err)
			b.ReportAllocs()
			var room [16]int // as much as the proxy has
			matched, before := 0, ownCPUTime(b)
			for i := 0; b.Loop(); i++ {
				matched += len(matcher.AppendMatches(room[:0], &requests[i%len(requests)]))
			}
			// CPU time, unlike ns/op, leaves out what other programs took meanwhile.
			matching := float64(ownCPUTime(b)-before) / float64(b.N)
			b.ReportMetric(matching, "cpu-ns/match")
			b.ReportMetric(float64(proxied), "cpu-ns/GET")
			b.ReportMetric(100*matching/float64(proxied), "%-of-GET")
			b.ReportMetric(float64(matched)/float64(b.N), "rules-matched/op")
		})
	}
}

func ownCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
