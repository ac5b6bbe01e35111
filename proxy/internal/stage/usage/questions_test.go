package usage

import (
	"fmt"
	"net/http"
	"slices"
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
		table := New(sightings)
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
		if got, room := allRequests(table), table.room.questions.Load(); len(got) != 0 || room != sightings/sightingsPerQuestion {
			t.Errorf("left: %+v, with room for %d", got, room)
		}
	})
}
