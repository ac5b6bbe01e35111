package proxy

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/pressure"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const agent = "system:serviceaccount:telemetry:agent"

func defaults(*rig, *Config) {}

func (r *rig) stages() (names []string) {
	for _, stage := range r.parts.chain {
		names = append(names, stage.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func TestTheStageFolderListsTheStepsOfTheChain(t *testing.T) {
	entries, err := os.ReadDir("internal/stage")
	check(t, err)
	var folders []string
	for _, entry := range entries {
		folders = append(folders, entry.Name())
	}
	if stages := newRig(t, defaults).stages(); !slices.Equal(stages, folders) {
		t.Errorf("the chain has %v, and the folder %v", stages, folders)
	}
}

func TestOnlyFourStagesStandInTheChainAgain(t *testing.T) {
	var seen, again []string
	for _, stage := range newRig(t, defaults).parts.chain {
		if slices.Contains(seen, stage.Name) {
			again = append(again, stage.Name)
		}
		seen = append(seen, stage.Name)
	}
	if want := []string{"price", "pressure", "rules", "blocks"}; !slices.Equal(again, want) {
		t.Errorf("%v do, want %v", again, want)
	}
}

func TestDecisionsFollowTheInjectedClock(t *testing.T) {
	r := newRig(t, func(_ *rig, c *Config) { c.ClientQPS, c.ClientBurst = 0.001, 1 })
	r.apply(`rules: [{name: brake, match: {verbs: [delete]}, limit: {per: rule, requests: 1, every: 2h}}]`)
	r.block("blocked", time.Hour)
	for i, step := range []struct {
		after      time.Duration
		user, line string
		want       exchange.Reason
	}{
		{0, "blocked", "GET /api", "block"},
		{0, "a", "DELETE /api/v1/nodes/n", ""},
		{0, "a", "GET /api", "client-rate"},
		{time.Hour, "blocked", "GET /api", ""},
		{0, "a", "DELETE /api/v1/nodes/n", "rule-limit"},
		{time.Hour, "a", "DELETE /api/v1/nodes/n", ""},
	} {
		r.advance(step.after)
		if req, _ := r.send(call{user: step.user, line: step.line}); req.Refusal != step.want {
			t.Errorf("step %d was refused for %q, want %q", i, req.Refusal, step.want)
		}
	}
}

func TestTopCountsTheBytesOfASharedListsFollowers(t *testing.T) {
	r := newRig(t, func(_ *rig, c *Config) { c.ShareLists = true })
	r.awaitCounts()
	users := []string{"a", "b", "c"}
	for _, user := range users {
		r.send(call{user: user, line: lightGet}) // its token is looked up
	}
	release := r.fillWindow(users...)
	var calls sync.WaitGroup
	for _, user := range users {
		calls.Go(func() { r.send(call{user: user, line: "GET /api/v1/pods"}) })
	}
	r.await("the group", func() bool { return r.upstream.accessReviews.Load() == int32(len(users)) })
	time.Sleep(100 * time.Millisecond) // from a review to its group is no event to wait for
	release()
	calls.Wait()

	if sent := r.upstream.lists.Load(); sent >= int32(len(users)) {
		t.Fatalf("%d LISTs went upstream, so none was shared", sent)
	}
	rows := slices.DeleteFunc(r.parts.usage.Rows(), func(row usage.Row) bool { return row.Shape.Verb != "list" })
	if len(rows) != len(users) {
		t.Errorf("%d users' LISTs have a row, want %d", len(rows), len(users))
	}
	for _, row := range rows {
		// Rates are averaged over 10 to 11 s.
		if row.Bytes < listBytes/11.0 || row.Bytes > listBytes/10.0 {
			t.Errorf("%s has %.0f bytes a second, for one LIST of %d", row.Workload, row.Bytes, listBytes)
		}
	}
}

func TestNoBodyIsAwaitedOnceMemoryIsCritical(t *testing.T) {
	r := newRig(t, func(_ *rig, c *Config) { c.MemoryLimit = 1 << 10 })
	r.await("shedding", func() bool { return r.parts.memory.Severity() == pressure.Critical })
	for user, want := range map[string]exchange.Reason{"": "memory", agent: "memory", "a-person": ""} {
		req, _ := r.send(call{user: user, line: "PUT /api/v1/namespaces/a/configmaps/c", body: "{}"})
		if req.Refusal != want || req.Unbuffered() != (want != "") {
			t.Errorf("%q was refused for %q, with %q read", user, req.Refusal, req.Payload)
		}
	}
}
