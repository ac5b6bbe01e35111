package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

var podKind = &wire.Kind{APIVersion: "v1", Name: "Pod", Namespaced: true}

type pod struct {
	namespace, name, node, tier string
	revision                    int64
	padding                     int
}

func (p pod) event(t *testing.T, what watch.EventType) wire.Event {
	for event, err := range podKind.ReadEvents(strings.NewReader(fmt.Sprintf(
		`{"type":%q,"object":{"metadata":{"namespace":%q,"name":%q,"resourceVersion":"%d","labels":{"tier":%q}},"spec":{"nodeName":%q,"x":%q}}}`,
		what, p.namespace, p.name, p.revision, p.tier, p.node, strings.Repeat("x", p.padding)))) {
		if err == nil {
			return event
		}
	}
	t.Fatal("the event cannot be read")
	return wire.Event{}
}

func (p pod) matches(s Selector) bool {
	return p.name != "" && (s.Namespace == "" || s.Namespace == p.namespace) && s.Labels.Matches(labels.Set{"tier": p.tier}) &&
		s.Fields.Matches(fields.Set{NameField: p.name, NamespaceField: p.namespace, NodeField: p.node})
}

func emptyStore() *Store {
	s := New(podKind)
	s.Begin(1)
	return s
}

func apply(t *testing.T, s *Store, what watch.EventType, p pod) {
	t.Helper()
	if err := s.Apply(p.event(t, what)); err != nil {
		t.Fatal(err)
	}
}

func selector(namespace, byField string, byLabel labels.Set) Selector {
	return Selector{namespace, byLabel.AsSelector(), fields.ParseSelectorOrDie(byField)}
}

// A follower reads its cursor only when it is woken, as a watch does.
type follower struct {
	*Cursor
	asleep    bool
	got, want []string
}

func (f *follower) read(t *testing.T) {
	for !f.asleep {
		events, last, err := f.Next(func() { f.asleep = false })
		if f.asleep = last; err != nil {
			t.Fatal(err)
		}
		for _, e := range events {
			f.got = append(f.got, fmt.Sprint(e.Type, e.Object.Key, e.Object.Node, e.Object.Revision))
		}
	}
}

func (f *follower) expect(old, updated pod, revision int64) {
	what, sent := watch.Modified, updated
	switch matched, matches := old.matches(f.selector), updated.matches(f.selector); {
	case !matched && !matches:
		return
	case !matched:
		what = watch.Added
	case !matches:
		what, sent = watch.Deleted, old
	}
	f.want = append(f.want, fmt.Sprint(what, sent.namespace+"/"+sent.name, sent.node, revision))
}

func TestSnapshotsAndCursorsAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	selectors := []Selector{
		Everything, selector("a", "", nil), selector("", "spec.nodeName=n1", nil), selector("a-b", "spec.nodeName=", nil),
		selector("a", "metadata.name=p", nil), selector("", "metadata.name=q,spec.nodeName!=n2", nil), selector("", "", labels.Set{"tier": "web"}),
	}
	s, states := emptyStore(), []map[string]pod{nil, {}}
	var followers []*follower
	for _, chosen := range selectors {
		followers = append(followers, &follower{Cursor: s.Watch(chosen, 1, "")})
	}
	for revision := int64(2); revision < 600; revision++ {
		state := maps.Clone(states[revision-1])
		updated := pod{pick("a", "a-b", "c"), pick("p", "q", "r", "s"), pick("", "n1", "n2"), pick("web", "db"), revision, 0}
		key := updated.namespace + "/" + updated.name
		old, exists := state[key]
		switch state[key] = updated; {
		case !exists:
			apply(t, s, watch.Added, updated)
		case random.IntN(4) > 0:
			apply(t, s, watch.Modified, updated)
		default:
			last := old
			last.revision, updated = revision, pod{}
			delete(state, key)
			apply(t, s, watch.Deleted, last)
		}
		states = append(states, state)
		for _, f := range followers {
			if f.expect(old, updated, revision); random.IntN(30) == 0 {
				f.read(t)
			}
			if f.Reached() >= revision && len(f.got) < len(f.want) {
				t.Fatalf("a cursor claims revision %d with events still due", f.Reached())
			}
		}
	}
	for _, f := range followers {
		if f.read(t); !slices.Equal(f.got, f.want) || len(f.got) == 0 {
			t.Errorf("%v was sent %v, want %v", f.selector, f.got, f.want)
		}
		f.Close()
	}
	if len(s.topics) > 0 {
		t.Errorf("closed cursors left %v", s.topics)
	}
	for revision := 1; revision < len(states); revision++ {
		snapshot, held := s.At(int64(revision))
		for _, chosen := range selectors {
			var got, want []string
			for o := range snapshot.Candidates(chosen, "a-b/q") {
				if chosen.Matches(o) {
					got = append(got, fmt.Sprint(o.Key, o.Revision))
				}
			}
			for _, key := range slices.Sorted(maps.Keys(states[revision])) {
				if p := states[revision][key]; p.matches(chosen) && key >= "a-b/q" {
					want = append(want, fmt.Sprint(key, p.revision))
				}
			}
			if !held || !slices.Equal(got, want) {
				t.Fatalf("at %d, %v has %v, want %v", revision, chosen, got, want)
			}
		}
	}
}

func TestOnlyAWatcherThatMissesItsOwnEventsFallsOffTheRing(t *testing.T) {
	s := emptyStore()
	slow, elsewhere := s.Watch(Everything, 1, ""), s.Watch(selector("", "spec.nodeName=n2", nil), 1, "")
	_, _, _ = elsewhere.Next(func() {})
	busy := pod{"a", "p", "n1", "", 2, 100_000}
	apply(t, s, watch.Added, busy)
	for busy.revision = 3; busy.revision < 200; busy.revision++ {
		apply(t, s, watch.Modified, busy)
	}
	if _, _, err := slow.Next(func() {}); !errors.Is(err, ErrBehind) || s.Watch(Everything, 2, "") != nil {
		t.Errorf("got %v, and the ring starts at %d", err, s.Oldest())
	}
	if _, _, err := elsewhere.Next(func() {}); err != nil || elsewhere.Reached() != 199 {
		t.Errorf("a watcher of another node has reached %d: %v", elsewhere.Reached(), err)
	}
	if taken, reserved := s.Memory(); taken > reserved {
		t.Errorf("it takes %d bytes of %d", taken, reserved)
	}
}

func TestAWatchFromAheadSkipsWhatItsClientHasSeen(t *testing.T) {
	s := emptyStore()
	cursor := s.Watch(Everything, 3, "")
	for i, name := range []string{"p", "q", "r"} {
		apply(t, s, watch.Added, pod{namespace: "a", name: name, revision: int64(i + 2)})
	}
	if events, _, _ := cursor.Next(func() {}); len(events) != 1 || events[0].Object.Revision != 4 {
		t.Errorf("got %v, want only revision 4", events)
	}
}

func TestThePastCanBeReadOnlyAsLongAsInEtcd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := emptyStore()
		apply(t, s, watch.Added, pod{namespace: "a", name: "p", revision: 2})
		apply(t, s, watch.Deleted, pod{namespace: "a", name: "p", revision: 3})
		time.Sleep(pastFor + time.Second)
		for revision, want := range map[int64]bool{2: false, 3: true, 4: false} {
			if _, held := s.At(revision); held != want {
				t.Errorf("revision %d is held: %v", revision, held)
			}
		}
	})
}

func TestAnEventThatDoesNotFitIsAnError(t *testing.T) {
	s := emptyStore()
	apply(t, s, watch.Added, pod{namespace: "a", name: "p", revision: 5})
	for _, event := range []wire.Event{
		pod{namespace: "a", name: "p", revision: 6}.event(t, watch.Added), pod{namespace: "a", name: "q", revision: 6}.event(t, watch.Modified),
		pod{namespace: "a", name: "q", revision: 6}.event(t, watch.Deleted), pod{namespace: "a", name: "p", revision: 4}.event(t, watch.Modified),
	} {
		if s.Apply(event) == nil {
			t.Errorf("%s %s at %d was taken", event.Type, event.Object.Key, event.Object.Revision)
		}
	}
}
