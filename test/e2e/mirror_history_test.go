package e2e

import (
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
)

// These are the steps of the differential test that disturb history, or ask about it.

func (d *differential) awaitCopies(t *testing.T) {
	t.Helper()
	for _, what := range []churned{churnedPods, churnedNodes, churnedWidgets} {
		for _, accept := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON} {
			eventually(t, func() error { return d.proxied.do(t, get(what.path("")).with("Accept", accept)).isMirrored() })
		}
	}
}

// askAboutThePast lists and watches at any revision there has been, and more often at late ones.
func (d *differential) askAboutThePast(t *testing.T, stage string) {
	t.Helper()
	for i := range 12 {
		latest := d.churn.acknowledged.Load()
		span := min(latest-d.first, pick[int64](d.random, 20, 100, latest))
		q, revision := newRead(d.random), strconv.FormatInt(latest-d.random.Int64N(span+1), 10)
		d.compareListsAt(t, stage, q, revision)
		if i%4 == 0 {
			d.watchBothFrom(t, q, revision)
		}
	}
}

func (d *differential) watchBothFrom(t *testing.T, q read, revision string) {
	t.Helper()
	r := q.watchFrom(revision)
	d.watches = append(d.watches, watchPair{read: q, since: revision, proxied: d.proxied.record(t, r), direct: d.direct.record(t, r)})
}

func (d *differential) compareListsAt(t *testing.T, stage string, q read, revision string) {
	t.Helper()
	r := q.request("resourceVersion", revision, "resourceVersionMatch", "Exact")
	got, want := d.proxied.do(t, r), d.direct.do(t, r)
	if got.code == http.StatusGone {
		d.pastExpired++
		return
	}
	if mirrored(got.header) {
		d.pastMirrored++
	} else if want.code == http.StatusGone {
		return // the two apiservers keep different histories
	}
	gotBody, gotErr := got.inflated()
	wantBody, wantErr := want.inflated()
	check(t, gotErr)
	check(t, wantErr)
	if err := q.same(gotBody, wantBody); err != nil || got.code != want.code {
		t.Fatalf("%s: %s got %d, and directly %d: %v", stage, r.path, got.code, want.code, err)
	}
}

// missADeletion has a pod come and go while seawall's apiserver is down.
func (d *differential) missADeletion(t *testing.T) {
	t.Helper()
	d.cp.APIServers[0].Kill()
	pods := read{path: churnedPods.path("a"), selectors: map[string][]string{}}
	d.direct.expect(t, http.StatusCreated, post(pods.path, runtime.ContentTypeJSON, d.churn.newObject(churnedPods, "brief")))
	_, list, err := d.list(t.Context(), d.direct, pods.request())
	check(t, err)
	d.direct.expect(t, http.StatusOK, request{method: http.MethodDelete, path: pods.path + "/brief?gracePeriodSeconds=0"})
	check(t, d.churn.run(t.Context(), 60))
	check(t, d.cp.APIServers[0].Start(t.Context()))
	d.awaitCopies(t)

	if got := d.proxied.do(t, pods.request("resourceVersion", list.ResourceVersion, "resourceVersionMatch", "Exact")); !strings.Contains(string(got.body), `"brief"`) {
		t.Errorf("the LIST at its revision lacks the pod: %s", got)
	}
	watching := d.proxied.record(t, pods.watchFrom(list.ResourceVersion))
	watching.awaitCleanEnd(t)
	if frames, _ := watching.soFar(); len(frames) != 1 || !frames[0].expired() {
		t.Errorf("the watch from its revision has %v, want a 410", frames)
	}
}

// restoreEtcd lets other writes take the lost revisions before seawall reaches an apiserver again.
// That one can then be watched from where the copies were.
func (d *differential) restoreEtcd(t *testing.T) {
	t.Helper()
	restore, err := d.cp.BackUpEtcd(t.Context())
	check(t, err)
	present := maps.Clone(d.churn.present)
	d.direct.waitFor(t, http.StatusOK, get("/readyz"))
	check(t, d.churn.run(t.Context(), 40))
	d.awaitCopies(t)
	d.compareWatches(t, "before a restore")

	d.balancer.hangsUp.Store(true)
	for _, server := range d.cp.APIServers {
		server.Kill()
	}
	check(t, restore(t.Context()))
	for _, server := range d.cp.APIServers {
		check(t, server.Start(t.Context()))
	}
	for _, what := range []churned{churnedPods, churnedNodes, churnedWidgets} {
		for _, server := range d.cp.APIServers {
			connect(t, server.Endpoint, d.cp.Admin).waitFor(t, http.StatusOK, get(what.path("")))
		}
	}
	d.churn.present = present
	d.churn.acknowledged.Store(0)
	check(t, d.churn.run(t.Context(), 80))
	d.balancer.hangsUp.Store(false)

	d.awaitCopies(t)
	for _, pair := range d.watches {
		pair.proxied.awaitCleanEnd(t)
	}
	d.watches = nil
}
