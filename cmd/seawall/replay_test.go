package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/report"
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy"
)

const agents = "system:serviceaccount:telemetry:agent"

// An auditLog is written as an apiserver would: each request when it ends.
type auditLog struct {
	events []loggedEvent
}

type loggedEvent struct {
	written time.Duration
	text    string
}

var logStart = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func auditEvent(id int, user, pod, agent, verb, uri string, at, took time.Duration) string {
	quote := func(text string) []byte { quoted, _ := json.Marshal(text); return quoted }
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":"00000000-0000-4000-8000-%012d","stage":"ResponseComplete",`+
		`"requestURI":%s,"verb":%q,"user":{"username":%s,"uid":"6f1c2a52-0b0e-4a51-9d3c-52f1b1d0c001","groups":["system:serviceaccounts","system:authenticated"],`+
		`"extra":{"authentication.kubernetes.io/credential-id":["JTI=%[5]s"],"authentication.kubernetes.io/node-name":["node-%[5]s"],"authentication.kubernetes.io/pod-name":["%[5]s"]}},`+
		`"sourceIPs":["192.0.2.7"],"userAgent":%s,"objectRef":{"resource":"pods","apiVersion":"v1"},"responseStatus":{"metadata":{},"code":200},`+
		`"requestReceivedTimestamp":%q,"stageTimestamp":%q,"annotations":{"authorization.k8s.io/decision":"allow",`+
		`"authorization.k8s.io/reason":"RBAC: allowed by ClusterRoleBinding \"agent\" of ClusterRole \"agent\" to ServiceAccount \"agent/telemetry\""}}`+"\n",
		id, quote(uri), verb, quote(user), pod, quote(agent), logStart.Add(at).Format(time.RFC3339Nano), logStart.Add(at+took).Format(time.RFC3339Nano))
}

func (l *auditLog) add(user, pod, agent, verb, uri string, at, took time.Duration) {
	l.events = append(l.events, loggedEvent{at + took, auditEvent(len(l.events), user, pod, agent, verb, uri, at, took)})
}

// calm adds two minutes of an operator that polls, and of small reads.
func (l *auditLog) calm() *auditLog {
	for at := time.Duration(0); at < 2*time.Minute; at += time.Second {
		l.add("system:serviceaccount:apps:web", "web", "web/1", "get", "/api/v1/namespaces/apps/configmaps/c", at, 2*time.Millisecond)
		if at%(10*time.Second) == 0 {
			l.add("system:serviceaccount:apps:operator", "operator", "operator/1", "list", "/api/v1/pods", at, 300*time.Millisecond)
		}
	}
	return l
}

// storm adds half a minute in which 30 pods each list all pods every second.
func (l *auditLog) storm(user, agent string) *auditLog {
	for i := range 30 * 30 {
		l.add(user, fmt.Sprint("agent-", i%30), agent, "list", "/api/v1/pods", 30*time.Second+time.Duration(i)*time.Second/30, 900*time.Millisecond)
	}
	return l
}

func (l *auditLog) String() string {
	slices.SortStableFunc(l.events, func(a, b loggedEvent) int { return int(a.written - b.written) })
	var text strings.Builder
	for _, e := range l.events {
		text.WriteString(e.text)
	}
	return text.String()
}

func runOffline(t *testing.T, stdin string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errs)
	status = execute(t.Context(), root)
	return out.String(), errs.String(), status
}

func replayed(t *testing.T, log string, args ...string) (found report.Report) {
	t.Helper()
	stdout, stderr, _ := runOffline(t, log, append([]string{"replay", "--audit-log", "-", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(stdout), &found); err != nil {
		t.Fatalf("%v: %s", err, stderr)
	}
	return found
}

func TestReplayNamesTheStormAndNobodyElse(t *testing.T) {
	if calm := replayed(t, new(auditLog).calm().String()); len(calm.Storms)+len(calm.Hindered) > 0 || calm.Total.Requests != 132 {
		t.Errorf("a calm log gave %+v", calm)
	}
	found := replayed(t, new(auditLog).calm().storm(agents, "agent/1").String(), "--mirror=off")
	if len(found.Storms) != 1 || found.Total.Requests != 1032 || len(found.Hindered) == 0 || !strings.Contains(found.Notes[0], "estimate") {
		t.Fatalf("got %+v", found)
	}
	if s := found.Storms[0]; s.Workload != agents || s.Shape != "list pods, cluster scope" || s.Clients != 30 || s.Total.Requests != 900 || s.Ongoing ||
		!s.Start.Equal(logStart.Add(30*time.Second)) || !s.End.Equal(logStart.Add(61*time.Second)) || len(s.Nodes) != 5 || s.Light.Requests != 31 {
		t.Errorf("got %+v", s)
	}
	for _, h := range found.Hindered {
		if h.Workload != agents {
			t.Errorf("a bystander was held back: %+v", h)
		}
	}
}

func TestTheSuggestedRuleHoldsBackItsWorkloadAlone(t *testing.T) {
	calm, storm := new(auditLog).calm().String(), new(auditLog).calm().storm(agents, "agent/1").String()
	use := replayed(t, storm).Costliest[0]
	if use.Workload != agents || !strings.Contains(use.Remedy, "spec.nodeName") {
		t.Fatalf("got %+v", use)
	}
	file := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(file, []byte("apiVersion: "+policy.APIVersion+"\nkind: Policy\nrules:\n"+use.Rule), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, stderr, status := runOffline(t, "", "policy", "validate", "--offline", "--strict", "-f", file); status != 0 {
		t.Errorf("%s\n%s", use.Rule, stderr)
	}
	if h := replayed(t, storm, "-f", file).Hindered[0]; h.Workload != agents || h.Outcome != "would-refuse" || h.Rule != "pace-agent-list-pods" {
		t.Errorf("got %+v", h)
	}
	for log, want := range map[string]int{calm: 0, storm: 3} {
		if _, stderr, status := runOffline(t, log, "replay", "--audit-log", "-", "-f", file, "--fail-on", "refused"); status != want {
			t.Errorf("the status is %d, want %d: %s", status, want, stderr)
		}
	}
}

func TestReplayLeapsOverYears(t *testing.T) {
	log := new(auditLog).calm()
	log.add("ann", "", "kubectl", "get", "/version", 50*365*24*time.Hour, 0)
	if found := replayed(t, log.String()); found.Total.Requests != 133 {
		t.Errorf("got %+v", found.Total)
	}
}

func TestReplayTellsOfRequestsWithNoUser(t *testing.T) {
	log := new(auditLog).calm()
	log.add("", "", "kubectl", "get", "/version", 0, 0)
	if found := replayed(t, log.String()); !slices.Contains(found.Notes, "Requests left out, for having no user: 1.") {
		t.Errorf("got %q", found.Notes)
	}
}

func TestNamesStayTextInAReport(t *testing.T) {
	const hostile = `</title></svg><script src="https://example.com/x.js"></script>` + "\x1b[2J\u202e\n- name: x"
	log := new(auditLog).calm().storm(hostile, hostile).String()
	for _, format := range []string{"", "--output=json", "--output=yaml", "--output=html"} {
		page, stderr, status := runOffline(t, log, strings.Fields("replay --audit-log - "+format)...)
		if status != 0 || !strings.Contains(page, "example.com") || strings.ContainsAny(page, "\x1b\u202e") {
			t.Errorf("%q gave the status %d, %s and:\n%s", format, status, stderr, page)
		}
		if format == "--output=html" && (strings.Contains(page, "<script") || strings.Contains(page, `="http`) || strings.Count(page, "<figure>") != 3) {
			t.Errorf("the page is:\n%s", page)
		}
	}
}

func TestReplayNamesWhatIsWrong(t *testing.T) {
	for args, complaint := range map[string]string{
		"":                                  "--audit-log is required",
		"--audit-log missing.log":           "missing.log: no such file",
		"--audit-log .":                     "is a directory",
		"--audit-log -":                     "standard input: this is a component's own log",
		"--audit-log - -f -":                "only once",
		"--audit-log - --fail-on slow":      "takes refused, delayed and storm",
		"--audit-log - --apiserver-cores 0": "at least 1",
		"--audit-log - -o pdf":              "json, yaml or html",
	} {
		if _, stderr, status := runOffline(t, "I0301 12:00:00 starting\n", strings.Fields("replay "+args)...); status != 1 || !strings.Contains(stderr, complaint) {
			t.Errorf("%q gave the status %d and %q, want %q", args, status, stderr, complaint)
		}
	}
}

// BenchmarkReplay reads a file of 1,000 requests a second, each one event: a tenth LISTs, and the rest
// reads and writes, from 2,000 pods.
func BenchmarkReplay(b *testing.B) {
	for _, events := range []int{150_000, 1_500_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			file, err := os.Create(filepath.Join(b.TempDir(), "audit.log"))
			if err != nil {
				b.Fatal(err)
			}
			defer file.Close()
			for i := range events {
				user, verb, uri := fmt.Sprint("system:serviceaccount:apps:app-", i%50), [...]string{"get", "update"}[i%2], fmt.Sprint("/api/v1/namespaces/apps/configmaps/c-", i%2000)
				if i%10 == 0 {
					verb, uri = "list", "/api/v1/pods?limit=500&fieldSelector=spec.nodeName%3Dnode-1"
				}
				if _, err := file.WriteString(auditEvent(i, user, fmt.Sprint("pod-", i%2000), "app/1", verb, uri, time.Duration(i)*time.Millisecond, 3*time.Millisecond)); err != nil {
					b.Fatal(err)
				}
			}
			peak := watchHeap()
			for b.Loop() {
				log := proxy.AuditLog{Content: io.NewSectionReader(file, 0, 1<<62)}
				if _, err := proxy.Replay(b.Context(), proxy.DefaultConfig(), proxy.ReplayOptions{Logs: []proxy.AuditLog{log}, Cores: 4}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(events*b.N)/b.Elapsed().Seconds(), "events/s")
			b.ReportMetric(float64(peak())/(1<<20), "peak-heap-MiB")
		})
	}
}

// watchHeap looks at the heap now and then, until it is asked for the most that it saw.
func watchHeap() (peak func() uint64) {
	result := make(chan uint64)
	go func() {
		var stats runtime.MemStats
		for most := uint64(0); ; most = max(most, stats.HeapAlloc) {
			select {
			case result <- most:
				return
			case <-time.After(20 * time.Millisecond):
				runtime.ReadMemStats(&stats)
			}
		}
	}()
	return func() uint64 { return <-result }
}
