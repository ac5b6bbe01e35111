package usage

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func allRequests(table *Table) (all []policy.Request) {
	for _, requests := range table.Requests() {
		all = append(all, requests...)
	}
	return all
}

func TestManyNamesHideNoNamespaceAndAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := New(clientUses, time.Now)
		go table.Run(t.Context())
		send := func(line string) {
			stagetest.Serve(table.Wrap(stagetest.Answer(http.StatusOK)), stagetest.Request(pod(0), line))
			time.Sleep(time.Millisecond)
		}
		send("GET /api/v1/namespaces/vault/secrets/key")
		send("DELETE /api/v1/namespaces/db/pods/db-0?gracePeriodSeconds=0")
		for i := range 100 {
			send(fmt.Sprint("GET /api/v1/namespaces/own/secrets/s", i))
		}
		got := allRequests(table)
		if len(got) != maxQuestions+1 || got[0].User != pod(0).User.Name ||
			!slices.ContainsFunc(got, func(r policy.Request) bool { return r.Namespace == "vault" && r.Name == "key" }) ||
			!slices.ContainsFunc(got, func(r policy.Request) bool { return r.Name == "db-0" && r.Force }) {
			t.Errorf("got %+v", got)
		}
		time.Sleep(2 * clientMemory)
		if got, room := allRequests(table), table.room.questions.Load(); len(got) != 0 || room != clientUses/clientUsesPerQuestion {
			t.Errorf("left: %+v, with room for %d", got, room)
		}
	})
}

func TestALargeDeleteIsNotDecoded(t *testing.T) {
	const options = "kind: DeleteOptions\napiVersion: v1\ngracePeriodSeconds: 30\n"
	for body, forced := range map[string]bool{options: false, options + "x: [" + strings.Repeat("a,", 1<<20) + "]": true} {
		table, req := New(clientUses, time.Now), stagetest.Request(pod(0), "DELETE /api/v1/namespaces/db/pods/db-0")
		req.Header.Set("Content-Type", "application/yaml")
		req.Payload = []byte(body)
		allocations := testing.AllocsPerRun(1, func() { stagetest.Serve(table.Wrap(stagetest.Answer(http.StatusOK)), req) })
		if got := allRequests(table); len(got) != 1 || got[0].Force != forced || allocations > 1000 {
			t.Errorf("a body of %d bytes took %v allocations, and left %+v", len(body), allocations, got)
		}
	}
}

func TestLongSelectorsAreKeptInLittleRoom(t *testing.T) {
	selector := "a=1,b!=1"
	for i := range 20 {
		selector += fmt.Sprintf(",%s.%s/k%d!=1", strings.Repeat("c", 60), strings.Repeat("d", 60), i)
	}
	table := New(clientUses, time.Now)
	stagetest.Serve(table.Wrap(stagetest.Answer(http.StatusOK)), stagetest.Priced(pod(0), "GET /api/v1/pods?labelSelector="+selector, time.Second))
	got := allRequests(table)[0]
	if keys := got.LabelSelectorKeys; len(strings.Join(keys, "")) > 256 || keys[0] != "a" || keys[1] != "b" || !slices.Equal(got.NegatedLabelKeys, keys[1:]) {
		t.Errorf("kept %q, and as negated %q", keys, got.NegatedLabelKeys)
	}
}
