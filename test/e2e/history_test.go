package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

type reportTally struct {
	Requests int64
	Outcomes map[string]int64
}

// A report has the parts of "seawall report -o json" that programs may rely on.
type report struct {
	Replicas      int
	Verdict       string
	ObservedRules []struct {
		Workload, Rule string
		Requests       int64
	}
	Notes     []string
	Hindered  []struct{ Workload, Outcome, Reason string }
	Timeline  []struct{ Kind, Detail string }
	Costliest []struct {
		Workload, Shape string
		Total           reportTally
	}
	Storms []struct {
		Workload, Shape string
		Clients         int
		Pods            []string
	}
}

func (c cli) report(t *testing.T, args string) (r report) {
	t.Helper()
	check(t, json.Unmarshal([]byte(c.run(t, args+" -o json")), &r))
	return r
}

func (r report) tallyOf(workload, verb string) reportTally {
	for _, use := range r.Costliest {
		if use.Workload == workload && strings.HasPrefix(use.Shape, verb) {
			return use.Total
		}
	}
	return reportTally{}
}

// A countedStorm is a DaemonSet that lists its pods, beside a bystander that does so now and then.
type countedStorm struct {
	offender, bystander account
	tokens              []controlplane.Identity
	served, refused     atomic.Int64
}

const stormShape = "list pods, namespace scope"

func newCountedStorm(t *testing.T, cp *controlplane.ControlPlane) *countedStorm {
	s := &countedStorm{offender: newAccount(t, cp), bystander: newAccount(t, cp)}
	for _, a := range []account{s.offender, s.bystander} {
		grant(t, cp, a.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
	}
	s.tokens = createDaemonSet(t, s.offender, "agent")
	return s
}

// run storms until done succeeds, and lets every request end.
func (s *countedStorm) run(t *testing.T, to controlplane.Endpoint, done func() error) {
	t.Helper()
	s.served.Store(0)
	s.refused.Store(0)
	storming, stop := context.WithCancel(t.Context())
	var fleet sync.WaitGroup
	defer func() { stop(); fleet.Wait() }()
	poll := func(id controlplane.Identity, pause time.Duration, count func(code int)) {
		c := connect(t, to, id)
		fleet.Go(func() {
			for ; storming.Err() == nil; time.Sleep(pause) {
				// In a log, the first 110 ms of a consistent LIST pass for a wait, and these may take less.
				got, err := c.try(patientContext(t), get("/api/v1/namespaces/"+s.offender.namespace+"/pods?resourceVersion=0"))
				if count(got.code); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for _, id := range s.tokens {
		poll(id, 50*time.Millisecond, func(code int) {
			map[bool]*atomic.Int64{true: &s.served, false: &s.refused}[code == http.StatusOK].Add(1)
		})
	}
	poll(s.bystander.newToken(t), time.Second, func(int) {})
	eventually(t, done)
}

func (s *countedStorm) expectNamedAlone(t *testing.T, r report) {
	t.Helper()
	if len(r.Storms) != 1 || r.Storms[0].Workload != s.offender.user || r.Storms[0].Shape != stormShape || r.Storms[0].Clients != agents || len(r.Storms[0].Pods) != 5 {
		t.Errorf("the storms are %+v", r.Storms)
	}
}

// reportOnAll waits for the second in which the last request ended to be taken in.
func (s *countedStorm) reportOnAll(t *testing.T, operator cli) (r report) {
	t.Helper()
	eventually(t, func() error {
		r = operator.report(t, "report")
		// Under --observe, an answer may come before seawall has learned whose the token is.
		got, unnamed, want := r.tallyOf(s.offender.user, "list").Requests, r.tallyOf("(unidentified)", "list").Requests, s.served.Load()+s.refused.Load()
		if got > want || got+unnamed < want || unnamed > agents {
			return fmt.Errorf("the report has %d requests, and the clients sent %d", got, want)
		}
		return nil
	})
	return r
}

func TestHistoryTellsOfAStorm(t *testing.T) {
	cp := startControlPlane(t, controlplane.Options{Audit: true})
	storm, policy := newCountedStorm(t, cp), policyFile(t, "storms: {minCostPerSecond: "+modestStorm+"}")
	topRow := func(operator cli, args string, fits func(*policyv1.Usage) bool) func() error {
		return func() error {
			rows := query(t, operator, args, new(policyv1.TopResponse)).GetUsage()
			if len(rows) == 0 || rows[0].Workload != storm.offender.user || !rows[0].Storm || !fits(rows[0]) {
				return fmt.Errorf("top has %v", rows)
			}
			return nil
		}
	}

	t.Run("observed", func(t *testing.T) {
		s := startSeawall(t, cp, "--observe", "--policy="+policy)
		operator := newCLI(s)
		operator.apply(t, "storms: {minCostPerSecond: "+modestStorm+"}\nrules: [{name: pace, match: {storm: true}, limit: {per: workload, requests: 1, every: 1m}}]")
		storm.run(t, s.Endpoint, topRow(operator, "top", func(row *policyv1.Usage) bool { return row.WouldRefusePerSecond > 0 && row.RefusalsPerSecond == 0 }))
		r := storm.reportOnAll(t, operator)
		storm.expectNamedAlone(t, r)
		if !strings.HasPrefix(r.Verdict, "There was 1 storm. No verdict on enforcing") {
			t.Errorf("after seconds, the verdict is %q", r.Verdict)
		}
		for _, h := range r.Hindered {
			if h.Workload != storm.offender.user || !strings.HasPrefix(h.Outcome, "would-") {
				t.Errorf("held back: %+v", h)
			}
		}
		check(t, s.Restart(t.Context()))
		storm.expectNamedAlone(t, storm.reportOnAll(t, operator))
	})

	t.Run("replayed", func(t *testing.T) {
		direct := newCLI(newSeawall(t, cp, controlplane.SeawallOptions{}))
		earlier, err := os.Stat(cp.APIServers[0].AuditLog)
		check(t, err)
		replay := func() report {
			log, err := os.ReadFile(cp.APIServers[0].AuditLog)
			check(t, err)
			return direct.report(t, "replay --audit-log "+tempFile(t, log[earlier.Size():])+" -f "+policyFile(t, "storms: {minCostPerSecond: 10ms}"))
		}
		storm.run(t, cp.Direct(), func() error {
			if storm.served.Load() < 3*agents || len(replay().Storms) == 0 {
				return fmt.Errorf("%d LISTs make no storm", storm.served.Load())
			}
			return nil
		})
		storm.expectNamedAlone(t, replay())
	})

	t.Run("mirrored, with a rule that only observes", func(t *testing.T) {
		const rules = "rules: [{name: tried, observe: true, match: {verbs: [list]}, deny: {}}]"
		s := startMirror(t, cp, controlplane.SeawallOptions{Flags: []string{"--mirror=pods", "--policy=" + policyFile(t, "storms: {minCostPerSecond: 10ms}\n"+rules)}}, 2)
		operator := newCLI(s)
		// Only a LIST that is forwarded shows what its like cost.
		connect(t, s.Endpoint, storm.bystander.newToken(t)).expect(t, http.StatusOK, get("/api/v1/namespaces/"+storm.offender.namespace+"/pods?resourceVersion=0&pretty=false"))
		storm.run(t, s.Endpoint, topRow(operator, "top", func(row *policyv1.Usage) bool { return row.WouldRefusePerSecond+row.RefusalsPerSecond == 0 }))
		r, served := storm.reportOnAll(t, operator), storm.served.Load()
		if got := r.tallyOf(storm.offender.user, "list").Outcomes; got["mirrored"] != served || r.Verdict != "Seawall held nobody back, and there was 1 storm." {
			t.Errorf("%d LISTs gave %v, and the verdict %q", served, got, r.Verdict)
		}
		if tried := r.ObservedRules; len(tried) == 0 || tried[0].Workload != storm.offender.user || tried[0].Rule != "tried" || tried[0].Requests != served {
			t.Errorf("of %d LISTs, the rule has %+v", served, tried)
		}
	})

	t.Run("enforced", func(t *testing.T) {
		s := startSeawall(t, cp, "--policy="+policy, "--queue-timeout=200ms")
		operator := newCLI(s)
		storm.run(t, s.Endpoint, topRow(operator, "top", func(row *policyv1.Usage) bool { return row.RefusalsPerSecond > 0 }))
		operator.run(t, "block serviceaccount "+storm.offender.target()+" --reason storming")
		check(t, cp.APIServers[0].Freeze())
		defer func() { check(t, cp.APIServers[0].Thaw()) }()
		r := storm.reportOnAll(t, operator)
		storm.expectNamedAlone(t, r)
		if got := r.tallyOf(storm.offender.user, "list").Outcomes; got["refused"] != storm.refused.Load() || got["forwarded"]+got["delayed"] != storm.served.Load() {
			t.Errorf("the report has %v, and the clients saw %d served and %d refused", got, storm.served.Load(), storm.refused.Load())
		}
		check(t, topRow(operator, "top --since 1h", func(row *policyv1.Usage) bool { return row.RefusalsPerSecond > 0 })())
		if events := operator.run(t, "events --since 1h --once"); !strings.Contains(events, "storm-started") || !strings.Contains(events, "storming") {
			t.Errorf("the events are:\n%s", events)
		}
	})
}

func TestHistorySumsReplicas(t *testing.T) {
	set, user := startReplicas(t), unique("counted")
	id := newUser(t, shared, user)
	for _, r := range set.members {
		check(t, r.discover(t, id).is(http.StatusOK))
	}
	operator := newCLI(set.members[0].Seawall)
	expect := func(replicas int, note string) {
		t.Helper()
		eventually(t, func() error {
			r := operator.report(t, "report")
			if r.Replicas != replicas || r.tallyOf(user, "get").Requests != int64(replicas) || note != "" && !slices.ContainsFunc(r.Notes, func(n string) bool { return strings.Contains(n, note) }) {
				return fmt.Errorf("got %+v", r)
			}
			return nil
		})
	}
	expect(3, "")
	set.members[2].Kill()
	expect(2, "is left out")
}

func TestImportSkipsTheApiserversOwnFlowSchemas(t *testing.T) {
	t.Parallel()
	listed := newKubectl(t, shared.Direct(), shared.Admin).run(t, "get flowschemas,prioritylevelconfigurations -o yaml", "")
	operator := newCLI(newSeawall(t, shared, controlplane.SeawallOptions{}))
	imported := operator.run(t, "policy import -f "+tempFile(t, []byte(listed.stdout)))
	for _, name := range []string{"service-accounts", "system-nodes", "kube-scheduler", "endpoint-controller", "catch-all", "probes"} {
		if strings.Contains(imported, name) {
			t.Errorf("%s is in:\n%s", name, imported)
		}
	}
	operator.run(t, "policy validate --offline -f "+tempFile(t, []byte(imported)))
}
