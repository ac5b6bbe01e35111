package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
)

var mirrorSeed = flag.Uint64("mirror-seed", 1, "the seed of the mirror's differential test")

// A differential asks seawall, which knows only a balancer before the first apiserver, and the
// second apiserver, through which all writes go.
type differential struct {
	cp              *controlplane.ControlPlane
	seawall         *controlplane.Seawall
	balancer        *relay
	proxied, direct *client
	random          *rand.Rand
	churn           *churn
	watches         []watchPair
	// first is the revision before the first write.
	first                             int64
	events, pastMirrored, pastExpired int

	lists, mirroredLists, provedLists, gzippedLists atomic.Int64
}

type watchPair struct {
	read
	proxied, direct *recording
	// earlier has the changes of the watches that proxied resumes, from the revision since.
	earlier []frame
	since   string
}

func TestTheMirrorGivesTheApiserversAnswers(t *testing.T) {
	rounds := 3
	if *long {
		rounds = 40
	}
	cp := startControlPlane(t, controlplane.Options{APIServers: 2})
	d := &differential{cp: cp, direct: connect(t, cp.APIServers[1].Endpoint, cp.Admin), random: rand.New(rand.NewPCG(*mirrorSeed, 2))}
	d.churn = newChurn(t, cp, *mirrorSeed, d.direct)
	check(t, d.churn.run(t.Context(), 1))
	d.first, d.balancer = d.churn.acknowledged.Load(), startRelay(t, cp.APIServers[0].Endpoint)
	check(t, d.churn.run(t.Context(), 120))
	widgets := authorizationv1.ResourceAttributes{Group: "mirror.example.com", Resource: "widgets"}
	for _, widgets.Verb = range []string{"list", "watch"} {
		grant(t, cp, controlplane.SeawallUser, widgets)
	}
	_, reader := newReader(t, cp, widgets, authorizationv1.ResourceAttributes{Resource: "pods"}, authorizationv1.ResourceAttributes{Resource: "nodes"})
	d.seawall = startMirror(t, cp, controlplane.SeawallOptions{
		Upstreams: []string{d.balancer.URL},
		Flags:     []string{"--mirror=pods,nodes," + widgetsName, "--policy=" + policyFile(t, eagerMirror), "--upstream-ramp=0"},
	}, 5)
	d.proxied = connect(t, d.seawall.Endpoint, reader)
	play := func(stage string) {
		d.awaitCopies(t)
		for range rounds {
			d.openWatches(t, max(1, 12/rounds))
			d.readWhileWriting(t, stage)
			d.askAboutThePast(t, stage)
		}
		d.compareWatches(t, stage)
	}

	play("at first")
	d.missADeletion(t)
	play("after a crash")
	check(t, cp.APIServers[0].Stop())
	check(t, d.churn.run(t.Context(), 60))
	check(t, cp.APIServers[0].Start(t.Context()))
	play("after a restart")
	check(t, cp.CompactEtcd(t.Context(), d.churn.acknowledged.Load()-20))
	play("after a compaction")
	d.restoreEtcd(t)
	play("after a restore")
	d.redefineWidgets(t)
	play("after a change of the CRD")

	lists := d.lists.Load()
	t.Logf("%d writes; %d LISTs, of which %d mirrored, %d with a proof and %d gzipped; %d events compared; of the reads of the past, %d mirrored and %d got a 410",
		d.churn.writes, lists, d.mirroredLists.Load(), d.provedLists.Load(), d.gzippedLists.Load(), d.events, d.pastMirrored, d.pastExpired)
	if 2*d.mirroredLists.Load() < lists || d.provedLists.Load() == 0 || d.gzippedLists.Load() == 0 || d.events == 0 || d.pastMirrored == 0 || d.pastExpired == 0 {
		t.Error("too little went through the mirror for the comparison to mean anything")
	}
}

func (d *differential) readWhileWriting(t *testing.T, stage string) {
	t.Helper()
	var tasks sync.WaitGroup
	failures := make([]error, 21)
	tasks.Go(func() { failures[0] = d.churn.run(t.Context(), 25) })
	for i := 1; i < len(failures); i++ {
		random := rand.New(rand.NewPCG(d.random.Uint64(), 3))
		tasks.Go(func() { failures[i] = d.compareLists(t.Context(), random) })
	}
	if tasks.Wait(); errors.Join(failures...) != nil {
		t.Fatalf("%s: %v", stage, errors.Join(failures...))
	}
}

// list returns an answer's bytes before compression, and what they say.
func (d *differential) list(ctx context.Context, via *client, r request) (body []byte, list metav1.PartialObjectMetadataList, _ error) {
	got, err := via.try(ctx, r)
	if err = errors.Join(err, got.is(http.StatusOK)); err == nil {
		body, err = got.inflated()
	}
	if err == nil {
		list, err = listedIn(body)
	}
	if err != nil {
		return nil, list, fmt.Errorf("%s%s: %w", via.url, r.path, err)
	}
	count := func(counter *atomic.Int64, holds bool) {
		if holds {
			counter.Add(1)
		}
	}
	count(&d.lists, via == d.proxied)
	count(&d.mirroredLists, mirrored(got.header))
	count(&d.gzippedLists, mirrored(got.header) && len(body) != len(got.body))
	count(&d.provedLists, mirrored(got.header) && !containsAny(r.path, "resourceVersion=", "continue="))
	return body, list, nil
}

func (d *differential) compareLists(ctx context.Context, random *rand.Rand) error {
	q, acknowledged := newRead(random), d.churn.acknowledged.Load()
	written, limit := strconv.FormatInt(acknowledged, 10), pick(random, "", "", "1", "4", "25")
	if strings.HasPrefix(q.selectors.Get("fieldSelector"), "metadata.namespace=") {
		limit = "" // such pages are forwarded, and kube-apiserver 1.34 itself can lose all but the first
	}
	asked := pick(random, []string{}, []string{}, []string{"resourceVersion", "0"}, []string{"resourceVersion", written},
		[]string{"resourceVersion", written, "resourceVersionMatch", "NotOlderThan"}, []string{"resourceVersion", written, "resourceVersionMatch", "Exact"})
	r := q.request(append(asked, "limit", limit)...)
	body, list, err := d.list(ctx, d.proxied, r)
	if err != nil {
		return err
	}
	anyState := slices.Contains(asked, "0")
	exact := slices.Contains(asked, "Exact") || len(asked) == 2 && !anyState && limit != ""
	if revision, _ := strconv.ParseInt(list.ResourceVersion, 10, 64); revision < acknowledged && !anyState || exact && revision != acknowledged {
		return fmt.Errorf("%s came at revision %d, after a write at %d", r.path, revision, acknowledged)
	}
	if anyState {
		limit = ""
	}
	atRevision := []string{"resourceVersion", list.ResourceVersion, "resourceVersionMatch", "Exact"}
	want, wantList, err := d.list(ctx, d.direct, q.request(append(atRevision, "limit", limit)...))
	switch {
	case err != nil:
	case limit == "":
		err = q.same(body, want)
	// The apiserver's own tokens depend on where it reads, so only their effect is compared.
	case len(list.Items) != len(wantList.Items), !reflect.DeepEqual(list.RemainingItemCount, wantList.RemainingItemCount):
		err = fmt.Errorf("the page has %d objects and %v, want %d and %v", len(list.Items), list.ListMeta, len(wantList.Items), wantList.ListMeta)
	}
	if err != nil {
		return fmt.Errorf("%s as %s: %w", r.path, r.header.Get("Accept"), err)
	}
	objects := list.Items
	for list.Continue != "" && err == nil {
		_, list, err = d.list(ctx, pick(random, d.proxied, d.proxied, d.direct), q.request("continue", list.Continue, "limit", "9"))
		objects = append(objects, list.Items...)
	}
	_, whole, wholeErr := d.list(ctx, d.direct, q.request(atRevision...))
	if err = errors.Join(err, wholeErr); err == nil && !slices.EqualFunc(objects, whole.Items, func(a, b metav1.PartialObjectMetadata) bool { return versionOf(a) == versionOf(b) }) {
		err = fmt.Errorf("the pages of %s have other objects than the whole, or another order", r.path)
	}
	return err
}

func (d *differential) openWatches(t *testing.T, n int) {
	t.Helper()
	for range n {
		pair := watchPair{read: newRead(d.random)}
		revision := strconv.FormatInt(d.churn.acknowledged.Load(), 10)
		if d.random.IntN(2) == 0 {
			pair.proxied = d.proxied.record(t, pair.watchFrom(revision))
		} else {
			pair.proxied = d.proxied.record(t, pick(d.random,
				pair.watchFrom(pick(d.random, "", "0", revision), "sendInitialEvents", "true", "resourceVersionMatch", "NotOlderThan"),
				pair.watchFrom(pick(d.random, "", "0"))))
			revision = d.checkReplay(t, pair)
		}
		pair.since, pair.direct = revision, d.direct.record(t, pair.watchFrom(revision))
		d.watches = append(d.watches, pair)
	}
}

func (d *differential) checkReplay(t *testing.T, pair watchPair) (revision string) {
	t.Helper()
	replayed, revision := pair.proxied.awaitReplay(t)
	_, list, err := d.list(t.Context(), d.direct, pair.request("resourceVersion", revision, "resourceVersionMatch", "Exact"))
	check(t, err)
	if pair.proxied.mirrored && !slices.EqualFunc(replayed, list.Items, func(event string, o metav1.PartialObjectMetadata) bool { return event == "ADDED "+versionOf(o) }) {
		t.Fatalf("%s replayed %v, but there are %d objects at revision %s", pair.request().path, replayed, len(list.Items), revision)
	}
	return revision
}

// compareWatches resumes those that have ended, as an informer does, and forgets those that get a 410.
func (d *differential) compareWatches(t *testing.T, stage string) {
	t.Helper()
	var open []watchPair
	for _, pair := range d.watches {
		eventually(t, func() error {
			got, ended := pair.proxied.changes()
			want, directEnded := pair.direct.changes()
			if got = slices.Concat(pair.earlier, got); errors.Is(directEnded, errExpired) && !pair.proxied.mirrored {
				return nil // the two apiservers keep different histories
			} else if directEnded != nil {
				t.Fatalf("%s: directly, %s from %s: %v", stage, pair.request().path, pair.since, directEnded)
			}
			for i := range min(len(got), len(want)) {
				if err := pair.same(got[i].sent, want[i].sent); err != nil {
					t.Fatalf("%s: %s has %s where the apiserver has %s: %v", stage, pair.request().path, got[i], want[i], err)
				}
			}
			switch {
			case errors.Is(ended, errExpired):
				d.pastExpired++
				return nil
			case ended == io.EOF: //nolint:errorlint // readers return it bare
				if frames, _ := pair.proxied.soFar(); len(frames) > 0 {
					pair.since = frames[len(frames)-1].object.ResourceVersion
				}
				pair.earlier, pair.proxied = got, d.proxied.record(t, pair.watchFrom(pair.since))
				return fmt.Errorf("%s: %s keeps ending", stage, pair.request().path)
			case ended != nil:
				t.Fatalf("%s: %s: %v", stage, pair.request().path, ended)
			case len(got) != len(want):
				return fmt.Errorf("%s: %s has %d events, and the apiserver's %d", stage, pair.request().path, len(got), len(want))
			}
			d.events, open = d.events+len(got), append(open, pair)
			return nil
		})
	}
	d.watches = open
}

// redefineWidgets adds a default, which changes every widget with no event.
func (d *differential) redefineWidgets(t *testing.T) {
	t.Helper()
	watching := d.proxied.record(t, get(churnedWidgets.path("")+"?watch=1&resourceVersion=0"))
	check(t, d.cp.Apply(t.Context(), fmt.Appendf(nil, widgetsDefinition, "{type: integer, default: 7}")))
	watching.awaitCleanEnd(t)
	d.direct.waitFor(t, http.StatusOK, get(churnedWidgets.path("")))
	d.watches = slices.DeleteFunc(d.watches, func(pair watchPair) bool { return pair.custom })
	eventually(t, func() error {
		got := d.proxied.do(t, get(churnedWidgets.path("")+"?resourceVersion=0"))
		if mirrored(got.header) && !containsAny(string(got.body), `"size":7`) {
			t.Fatalf("the mirror answers without the new default: %s", got)
		}
		return got.isMirrored()
	})
}
