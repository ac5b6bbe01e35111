package view

import (
	"cmp"
	"fmt"
	"slices"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// EtcdGrowth returns text that is not yet safe to print.
func EtcdGrowth(g *policyv1.EtcdGrowth) string {
	words := fmt.Sprintf("%s grows etcd by %s bytes/s with %s, to %d MiB", Workload(g.GetWorkload()), Figure(g.GetBytesPerSecond()), g.GetResource(), g.GetSize()>>20)
	if g.GetQuota() > 0 {
		words += fmt.Sprintf(" of %d MiB", g.GetQuota()>>20)
	}
	switch {
	case g.GetRefused():
		return words + "; those writes are refused"
	case g.GetLeft() != nil:
		return fmt.Sprintf("%s; %s is left", words, g.GetLeft().AsDuration())
	}
	return words
}

// largestRates describes the few rows that have most of a rate.
func largestRates(usage []*policyv1.Usage, unit string, rate func(*policyv1.Usage) float64) (lines []string) {
	const most = 5
	for _, row := range slices.SortedStableFunc(slices.Values(usage), func(a, b *policyv1.Usage) int { return cmp.Compare(rate(b), rate(a)) }) {
		if rate(row) > 0 && len(lines) < most {
			lines = append(lines, fmt.Sprintf("%s  %s %s, %s", Workload(row.GetWorkload()), Figure(rate(row)), unit, row.GetShape()))
		}
	}
	return lines
}
