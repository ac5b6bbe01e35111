package suite

import (
	"fmt"
	"math"

	"seawall.dev/seawall/bench/report"
)

// What a node is assumed to bring: its kubelet, kube-proxy, a network plugin and
// an agent.
const (
	connectionsPerNode = 4
	watchesPerNode     = 40
	requestsPerNode    = 0.5 // a second

	// podsPerNode is the most that Kubernetes supports on average in its largest clusters, and copiedPodBytes
	// what a copy in JSON reserves for one of 4 KB.
	podsPerNode, copiedPodBytes = 30, 5500

	// sheddingBegins is the part of its memory limit at which seawall does.
	sheddingBegins = 0.6
)

// A basis is what the sizing rests on, in nanoseconds and bytes.
type basis struct {
	cpuPerRequest                  float64
	empty, perConnection, perWatch float64
}

func (b basis) known() bool { return b.cpuPerRequest > 0 && b.empty > 0 }

func (b basis) sizing() report.Section {
	table := new(report.Table)
	table.Row("Nodes", "Connections", "Watches", "Requests a second", "Cores", "Memory limits", "And for each copy of pods")
	for _, nodes := range []int{1000, 2000, 5000, 10_000, 20_000} {
		connections, watches, requests := nodes*connectionsPerNode, nodes*watchesPerNode, float64(nodes)*requestsPerNode
		live := b.empty + float64(connections)*b.perConnection + float64(watches)*b.perWatch
		table.Row(
			report.Count(nodes), report.Count(connections), report.Count(watches), report.Digits(requests),
			report.Digits(math.Ceil(requests*b.cpuPerRequest/1e8)/10), limitFor(live), limitFor(float64(nodes*podsPerNode*copiedPodBytes)),
		)
	}
	return report.Section{
		Title: "Sizing (extrapolated)",
		Method: fmt.Sprintf("This is arithmetic on the figures above, not a measurement. It assumes %d connections, %d watches and %g requests a second for each node; "+
			"`seawall_connections_open` and `seawall_proxy_open_requests` show your own. A request takes the CPU of a steady GET; watch events, LISTs and handshakes come on top. "+
			"The memory is %s, and that of each connection and watch, divided by the %g%% of its limit at which seawall starts to shed. "+
			"Both are totals, to be divided among the replicas that remain when one fails. A watch over HTTP/1.1 takes more, since it has a connection and goroutines of its own. "+
			"The last column is not divided: each replica needs it for each encoding in which its mirror copies %d pods of 4 KB for each node, and more for larger pods. "+
			"All copies must also fit in two fifths of its limit.",
			connectionsPerNode, watchesPerNode, requestsPerNode, report.Once(b.empty).Format(report.Mebibytes), 100*sheddingBegins, podsPerNode),
		Table: table,
	}
}

func limitFor(live float64) string {
	return report.Digits(math.Ceil(live/sheddingBegins/(1<<30)*10)/10) + " GiB"
}
