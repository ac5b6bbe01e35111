package doctor

import (
	"strings"
	"testing"

	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

func TestMemoryFollowsTheCluster(t *testing.T) {
	thousandNodes := func(apiservers int) clientCounts { return clientCounts{1000, 40_000, apiservers, 100 << 20} }
	auto := Mirror{Choice: copies.Choice{Auto: true}}
	for name, tt := range map[string]struct {
		setup  Setup
		all    clientCounts
		result Result
		says   string
	}{
		"the sizing table's first row": {Setup{Memory: Memory{Limit: 512 << 20}}, thousandNodes(1), Warning, "one replica needs about 785 MiB"},
		"one of three is down":         {Setup{Memory: Memory{Limit: 2 << 30}}, thousandNodes(3), OK, "each of 2 replicas, with one more down, needs about 437 MiB"},
		"copies take their part":       {Setup{Memory: Memory{Limit: 512 << 20}, Mirror: auto}, thousandNodes(3), Warning, "888 MiB"},
		"the shipped limit":            {Setup{Memory: Memory{Limit: 4 << 30, PerPlace: 96 << 10}, Mirror: auto}, clientCounts{5000, 200_000, 3, 450 << 20}, OK, "5000 nodes"},
		"only its own is seen":         {Setup{Memory: Memory{Limit: 2 << 30, Private: true}}, clientCounts{1000, 10_000, 1, 0}, OK, "30000 watches, each of 2"},
		"connections need places":      {Setup{Memory: Memory{Limit: 2 << 30, PerPlace: 96 << 10}}, clientCounts{5000, 100, 1, 0}, Warning, "2344 MiB"},
		"no limit":                     {Setup{}, thousandNodes(1), OK, "no memory limit"},
	} {
		if got := (&environment{Setup: tt.setup}).compareMemory(Finding{}, tt.all); got.Result != tt.result || !strings.Contains(got.Detail, tt.says) {
			t.Errorf("%s: %+v, want %s and %q", name, got, tt.result, tt.says)
		}
	}
}
