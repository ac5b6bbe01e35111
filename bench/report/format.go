package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall.dev/seawall/bench/load"
)

// Count groups the digits of a count in thousands.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Duration keeps two or three significant digits.
func Duration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	default:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
}

// Latency shows the median and the 99th percentile.
func Latency(s load.Summary) string {
	if s.Sent == 0 {
		return "-"
	}
	return Duration(s.P50) + " / " + Duration(s.P99)
}

// Failures shows how many requests failed, and why.
func Failures(s load.Summary) string {
	text := Count(s.Failed) + " of " + Count(s.Sent)
	if s.Failed == 0 {
		return text
	}
	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(s.Failures)) {
		causes = append(causes, fmt.Sprintf("%s: %s", cause, Count(s.Failures[cause].Count)))
	}
	return text + " (" + strings.Join(causes, ", ") + ")"
}

// Share shows a part of a whole, with its percentage rounded down.
func Share(part, whole int) string {
	text := Count(part) + " of " + Count(whole)
	if whole == 0 {
		return text
	}
	return fmt.Sprintf("%s (%d%%)", text, 100*part/whole)
}
