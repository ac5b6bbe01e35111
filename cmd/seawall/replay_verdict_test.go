package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/policy"
)

const (
	allPods       = "/api/v1/pods"
	streamingList = allPods + "?watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan"
)

// fleetRequests are those of 200 pods, every 10 s. Edits replace text in each of their events.
type fleetRequests struct {
	verb, uri string
	took      time.Duration
	edits     []string
}

// fleet adds 200 nodes' leases, and the pods' requests, from one time until another.
func (l *auditLog) fleet(pods fleetRequests, from, until time.Duration) *auditLog {
	edits := strings.NewReplacer(pods.edits...)
	for i, at := 0, from; at < until; i, at = (i+1)%200, at+50*time.Millisecond {
		node := fmt.Sprint("node-", i)
		l.add("system:node:"+node, "", "kubelet", "update", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+node, at, 5*time.Millisecond)
		if l.editLast(asNode); pods.verb != "" {
			l.add(agents, fmt.Sprint("agent-", i), "agent/1", pods.verb, pods.uri, at, pods.took)
			l.editLast(edits)
		}
	}
	return l
}

var asNode = strings.NewReplacer("system:serviceaccounts", "system:nodes")

func (l *auditLog) editLast(edits *strings.Replacer) {
	last := &l.events[len(l.events)-1]
	last.text = edits.Replace(last.text)
}

func endingIn(code string) []string { return []string{`"code":200`, `"code":` + code} }

func TestReplayJudgesAFleetByWhatItAsks(t *testing.T) {
	const s, span = time.Second, 3 * time.Minute
	queued := []string{`"annotations":{`, `"annotations":{"apiserver.latency.k8s.io/apf-queue-wait":"3s",`}
	small := "/api/v1/namespaces/telemetry/configmaps"
	withReceived := func(l *auditLog) string {
		l.add("ann", "", "kubectl", "get", "/version", 0, 0)
		l.editLast(strings.NewReplacer("ResponseComplete", "RequestReceived"))
		return l.String()
	}
	for name, c := range map[string]struct {
		pods fleetRequests
		// save may change the log.
		save func(*auditLog) string
		// storm is the shape of the only one, if any.
		storm, verdict string
	}{
		"LISTs of 70 s":       {pods: fleetRequests{"list", allPods, 70 * s, nil}, save: withReceived, storm: "list pods, cluster scope"},
		"LISTs that time out": {pods: fleetRequests{"list", allPods, 60 * s, endingIn("504")}, storm: "list pods, cluster scope"},
		"newest first": {pods: fleetRequests{"list", allPods, 3 * s, nil}, storm: "list pods, cluster scope", save: func(l *auditLog) string {
			lines := slices.Collect(strings.Lines(l.String()))
			slices.Reverse(lines)
			return strings.Join(lines, "")
		}},
		"small LISTs in the apiserver's queue": {pods: fleetRequests{"list", small, 3002 * time.Millisecond, queued}, verdict: "No verdict on enforcing: there are requests from only 3m0s"},
		"no reads":                             {verdict: "No verdict on enforcing: the log has no LIST and no watch"},
		"LISTs that are never answered": {
			pods: fleetRequests{"list", allPods, 0, []string{"ResponseComplete", "RequestReceived", `"code":200`, `"code":0`}}, storm: "list pods, cluster scope",
		},
		"LISTs that are all refused": {pods: fleetRequests{"list", allPods, 0, endingIn("429")}, verdict: "refused or failed 3600 of 3600 LISTs"},
		"streaming lists":            {pods: fleetRequests{"watch", streamingList, 3 * s, nil}, storm: "watch pods, cluster scope"},
		"watches that replay":        {pods: fleetRequests{"watch", allPods + "?watch=true&timeoutSeconds=10", 10 * s, nil}, storm: "watch pods, cluster scope"},
		"watches that resume":        {pods: fleetRequests{"watch", allPods + "?watch=true&resourceVersion=7", 10 * s, nil}, verdict: "No verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := new(auditLog).fleet(c.pods, 0, span)
			if c.save == nil {
				c.save = (*auditLog).String
			}
			found := replayed(t, c.save(log))
			if found.Total.Requests != uint64(len(log.events)) || !strings.Contains(found.Verdict, c.verdict) || strings.Contains(found.Verdict, "no storm") {
				t.Errorf("%d of %d requests gave %q", found.Total.Requests, len(log.events), found.Verdict)
			}
			if c.storm == "" {
				if len(found.Storms)+len(found.Hindered) > 0 {
					t.Errorf("got %+v and %+v", found.Storms, found.Hindered)
				}
				return
			}
			if len(found.Storms) != 1 || !strings.HasPrefix(found.Verdict, "There was 1 storm. No verdict") {
				t.Fatalf("got %q, %+v and %+v", found.Verdict, found.Storms, found.Hindered)
			}
			if storm := found.Storms[0]; storm.Workload != agents || storm.Shape != c.storm || storm.Clients != 200 || storm.Named.Sub(logStart) > time.Minute {
				t.Errorf("got %+v", storm)
			}
		})
	}
}

func TestReplayBlamesNeitherVictimsNorInformers(t *testing.T) {
	const s, ownPods = time.Second, allPods + "?fieldSelector=spec.nodeName%3Dn"
	for name, log := range map[string]*auditLog{
		"small LISTs that time out in an outage": new(auditLog).
			fleet(fleetRequests{"list", ownPods, 4 * time.Millisecond, nil}, 0, 10*s).
			fleet(fleetRequests{"list", ownPods, 60 * s, endingIn("504")}, 10*s, 50*s),
		"informers that stream their lists": new(auditLog).
			fleet(fleetRequests{"watch", streamingList + "&timeoutSeconds=400", 400 * s, nil}, 0, 10*s).fleet(fleetRequests{}, 10*s, 40*s),
	} {
		if found := replayed(t, log.String()); len(found.Storms)+len(found.Hindered) > 0 {
			t.Errorf("%s gave %+v and %+v", name, found.Storms, found.Hindered)
		}
	}
}

func TestOnlyAnHourThatCanBeSeenClearsEnforcing(t *testing.T) {
	every := func(step, until time.Duration, verb, uri string) string {
		log := new(auditLog)
		for at := time.Duration(0); at <= until; at += step {
			log.add("ann", "", "kubectl", verb, uri, at, time.Millisecond)
		}
		return log.String()
	}
	hour := every(10*time.Second, time.Hour, "list", allPods)
	for log, verdict := range map[string]string{
		hour:              "You may enforce: nobody",
		hour + hour[:200]: "You may enforce: nobody",
		every(time.Second, 35*time.Second, "list", allPods):                      "No verdict on enforcing: there are requests from only 36s",
		every(time.Hour, 5*time.Hour, "list", allPods):                           "No verdict on enforcing: there are requests from only 6m0s",
		every(time.Minute, 2*time.Hour, "get", "/api/v1/namespaces/a/secrets/s"): "No verdict on enforcing: the log has no LIST and no watch",
		hour + strings.Repeat(hour[:200]+"\n", 150):                              "No verdict on enforcing: 150 of 511 events cannot be read",
	} {
		if got := replayed(t, log).Verdict; !strings.HasPrefix(got, verdict) {
			t.Errorf("got %q, want %q", got, verdict)
		}
	}
}

func TestAPolicyFailsOnlyByWhatItCauses(t *testing.T) {
	// With no policy at all, the storm is delayed and refused, and so is a client over its rate.
	log := new(auditLog).calm().storm(agents, "agent/1")
	for i := range 20 {
		log.add("ann", "", "kubectl", "get", "/version", time.Duration(i), 0)
	}
	const deny = "match: {serviceAccounts: [apps/web]}, deny: {}}]"
	for content, want := range map[string]int{
		"": 3,
		"rules: [{name: idle, match: {users: [nobody]}, deny: {}}]": 0,
		"rules: [{name: tried, observe: true, " + deny:              0,
		"rules: [{name: meant, " + deny:                             3,
		// The storm's requests are refused by the rule in place of the queue.
		"rules: [{name: storms, match: {storm: true}, deny: {}}]": 3,
	} {
		args := strings.Fields("replay --audit-log - --client-qps 5 --client-burst 10 --fail-on refused,delayed")
		if content != "" {
			file := filepath.Join(t.TempDir(), "policy.yaml")
			if err := os.WriteFile(file, []byte("apiVersion: "+policy.APIVersion+"\nkind: Policy\n"+content), 0o600); err != nil {
				t.Fatal(err)
			}
			args = append(args, "-f", file)
		}
		stdout, stderr, status := runOffline(t, log.String(), args...)
		if status != want || !strings.Contains(stdout, "client-rate") || strings.Contains(stdout, "ONLY OBSERVE") != strings.Contains(content, "observe") {
			t.Errorf("%q gave the status %d, want %d: %s\n%s", content, status, want, stderr, stdout)
		}
	}
}
