package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/report"
)

const stagingNodes = 50

// staging is three minutes of 50 nodes with their kubelets and kube-proxy, and one controller.
// If uri is not empty, an agent on each node asks for it every 30 s.
func staging(uri string) string {
	l := new(auditLog)
	for i := range stagingNodes {
		node, phase := fmt.Sprint("node-", i), time.Duration(i)*30*time.Second/stagingNodes
		kubelet := func(verb, uri string, at, took time.Duration) {
			l.add("system:node:"+node, "", "kubelet", verb, uri, at, took)
			l.editLast(asNode)
		}
		kubelet("list", allPods+"?resourceVersion=0&fieldSelector=spec.nodeName%3D"+node, phase, 3*time.Millisecond)
		kubelet("list", "/api/v1/services?resourceVersion=0", phase, 4*time.Millisecond)
		kubelet("watch", "/api/v1/services?watch=true&resourceVersion=7", phase+time.Second, 2*time.Minute)
		for _, collection := range []string{"/api/v1/services", "/apis/discovery.k8s.io/v1/endpointslices"} {
			const kubeProxy = "system:serviceaccount:kube-system:kube-proxy"
			l.add(kubeProxy, fmt.Sprint("kube-proxy-", i), "kube-proxy", "list", collection+"?resourceVersion=0", phase, 6*time.Millisecond)
			l.add(kubeProxy, fmt.Sprint("kube-proxy-", i), "kube-proxy", "watch", collection+"?watch=true&resourceVersion=7", phase+time.Second, 2*time.Minute)
		}
		for at := phase / 3; at < 3*time.Minute; at += 10 * time.Second {
			kubelet("update", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+node, at, 5*time.Millisecond)
			l.add("system:serviceaccount:apps:controller", "controller", "controller/1", "get", "/api/v1/namespaces/apps/configmaps/c", at, 2*time.Millisecond)
		}
		for at := phase; uri != "" && at < 3*time.Minute; at += 30 * time.Second {
			l.add(agents, fmt.Sprint("agent-", i), "agent/1", "list", strings.ReplaceAll(uri, "NODE", node), at, 25*time.Millisecond)
		}
	}
	return l.String()
}

func growthOf(t *testing.T, found report.Report, workload string) report.Growth {
	t.Helper()
	i := slices.IndexFunc(found.Projection.Growths, func(g report.Growth) bool { return g.Workload == workload })
	if i < 0 {
		t.Fatalf("%s is not in %+v", workload, found.Projection)
	}
	return found.Projection.Growths[i]
}

func TestTheManualsGateStopsOnlyAgentsThatListAllPods(t *testing.T) {
	gate := strings.Fields(strings.Replace(manualCommand(t, "guides/report.md", "seawall replay --audit-log staging.log"), "staging.log", "-", 1))[1:]
	for uri, want := range map[string]int{allPods: 3, allPods + "?fieldSelector=spec.nodeName%3DNODE": 0, "": 0} {
		stdout, stderr, status := runOffline(t, staging(uri), gate...)
		if status != want || strings.Contains(stdout, "spec.nodeName=$NODE_NAME") != (want != 0) {
			t.Errorf("%q gave the status %d, want %d: %s\n%s", uri, status, want, stderr, stdout)
		}
	}
	if _, stderr, status := runOffline(t, staging(allPods), "replay", "--audit-log", "-", "--fail-on", "storm"); status != 0 {
		t.Errorf("it is a storm at its present size: %s", stderr)
	}
}

func TestRepeatsArePollingUnlessTheySoonStop(t *testing.T) {
	for ends, storms := range map[time.Duration]int{12 * time.Second: 1, time.Minute: 0} {
		l := new(auditLog)
		for i := range stagingNodes {
			for at := time.Duration(i) * 40 * time.Millisecond; at < 12*time.Second; at += 2 * time.Second {
				l.add(agents, fmt.Sprint("agent-", i), "agent/1", "list", allPods, at, time.Millisecond)
			}
		}
		l.add("admin", "", "kubectl", "get", "/api/v1/namespaces/apps", ends, time.Millisecond)
		if got := replayed(t, l.String(), fmt.Sprint("--nodes=", stagingNodes), "--at-nodes=3000").Projection; got.Storms() != storms {
			t.Errorf("a log that ends after %v gave %+v", ends, got)
		}
	}
}

func TestCostGrowsByWhatIsAsked(t *testing.T) {
	for _, c := range []struct {
		uri, workload, grows string
		// times is the cost at 4,000 nodes over that at 2,000.
		times float64
	}{
		{allPods, agents, "with the square", 4},
		{allPods + "?fieldSelector=spec.nodeName%3DNODE", agents, "linearly", 2},
		{"", "system:serviceaccount:apps:controller", "not at all", 1},
	} {
		log := staging(c.uri)
		half, full := growthOf(t, replayed(t, log, "--at-nodes=2000"), c.workload), growthOf(t, replayed(t, log, "--at-nodes=4000"), c.workload)
		if full.Grows != c.grows || math.Abs(full.CoresAt/half.CoresAt-c.times) > 0.01 {
			t.Errorf("%q grows from %+v to %+v, want %s", c.uri, half, full, c.grows)
		}
	}
}

func TestTheSizeAtWhichAStormBeginsIsWhereTheGateTurns(t *testing.T) {
	log := staging(allPods)
	found := replayed(t, log)
	from := growthOf(t, found, agents).StormFrom
	if found.Projection.Nodes != stagingNodes || len(found.Projection.Growths) != 1 || from <= stagingNodes {
		t.Fatalf("without --at-nodes, the projection is %+v", found.Projection)
	}
	for nodes, want := range map[int]int{from - 1: 0, from: 1} {
		if got := replayed(t, log, fmt.Sprint("--at-nodes=", nodes)).Projection.Storms(); got != want {
			t.Errorf("%d nodes have %d storms, want %d", nodes, got, want)
		}
	}
	if got := replayed(t, log, "--nodes=40").Projection.Nodes; got != 40 {
		t.Errorf("--nodes=40 gave %d", got)
	}
	if calm := replayed(t, staging("")); calm.Projection != nil {
		t.Errorf("a calm log points out %+v", calm.Projection)
	}
}

func TestThePageDrawsCostAgainstSize(t *testing.T) {
	log := strings.ReplaceAll(staging(allPods), "telemetry:agent", "telemetry:<script>")
	page, stderr, _ := runOffline(t, log, "replay", "--audit-log", "-", "--at-nodes=3000", "-o", "html")
	if !strings.Contains(page, "<polyline") || !strings.Contains(page, "&lt;script&gt;") || strings.Contains(page, "<script") {
		t.Errorf("%s\n%s", stderr, page)
	}
}

func TestAGateWithNothingToGoByFails(t *testing.T) {
	for log, complaint := range map[string]string{
		new(auditLog).calm().String():                                 "give --nodes",
		new(auditLog).fleet(fleetRequests{}, 0, time.Minute).String(): "no LIST and no watch",
	} {
		if _, stderr, status := runOffline(t, log, "replay", "--audit-log", "-", "--at-nodes=3000", "--fail-on=storm"); status != 1 || !strings.Contains(stderr, complaint) {
			t.Errorf("got the status %d and %q, want %q", status, stderr, complaint)
		}
	}
}

func TestReplayForecastsTheMirror(t *testing.T) {
	log := new(auditLog).calm().storm(agents, "agent/1").String()
	with, without := replayed(t, log), replayed(t, log, "--mirror=off")
	if with.Refusals(nil) != 0 || with.Total.Outcomes["would-mirror"] < 800 || with.Spared.FromMemory < with.Total.Cost/2 || len(with.Storms) != 1 {
		t.Errorf("with the mirror: %+v, and %+v spared", with.Total, with.Spared)
	}
	if without.Refusals(nil) == 0 || without.Spared.FromMemory != 0 || without.Spared.Refused == 0 {
		t.Errorf("without the mirror: %+v, and %+v spared", without.Total, without.Spared)
	}
	if secrets := replayed(t, strings.ReplaceAll(log, allPods, "/api/v1/secrets")); secrets.Spared.FromMemory != 0 {
		t.Errorf("secrets would be mirrored: %+v", secrets.Total)
	}
	if text, _, _ := runOffline(t, log, "replay", "--audit-log", "-"); !strings.HasPrefix(text, "Seawall would have spared the apiserver") {
		t.Errorf("the report is:\n%s", text)
	}
}

func TestAnAgentIsKnownByItsPodsNames(t *testing.T) {
	const daemon, deployed = "agent-x7k2p", "operator-7d9c5bf468-x7k2p"
	for _, c := range []struct {
		pod, uri string
		storms   int
	}{{daemon, allPods, 1}, {daemon, "/apis/example.com/v1/reports", 1}, {deployed, allPods, 0}} {
		l := new(auditLog)
		for at := time.Duration(0); at < 3*time.Minute; at += 30 * time.Second {
			l.add(agents, c.pod, "agent/1", "list", c.uri, at, time.Millisecond)
			l.add(agents, deployed, "operator/1", "get", "/api/v1/namespaces/apps/configmaps/c", at, time.Millisecond)
		}
		if got := replayed(t, l.String(), "--nodes=1", "--at-nodes=3000").Projection; got.Storms() != c.storms {
			t.Errorf("%+v gave %+v", c, got)
		}
	}
}
