package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

func TestALabelsCandidatesAreThoseThatHaveIt(t *testing.T) {
	random, s, pods := rand.New(rand.NewPCG(5, 6)), emptyStore(), map[string]pod{}
	const changes = 800
	for revision := int64(2); revision < changes; revision++ {
		p := pod{namespace: fmt.Sprint("n", random.IntN(2)), name: fmt.Sprint(random.IntN(200)), tier: fmt.Sprint(random.IntN(40)), revision: revision}
		key := p.namespace + "/" + p.name
		_, exists := pods[key]
		switch pods[key] = p; {
		case !exists:
			apply(t, s, watch.Added, p)
		case random.IntN(3) > 0:
			apply(t, s, watch.Modified, p)
		default:
			delete(pods, key)
			apply(t, s, watch.Deleted, p)
		}
	}
	for range 300 {
		snapshot, held := s.At(changes - 1 - random.Int64N(300))
		byLabel, err := labels.Parse(fmt.Sprintf([]string{"tier=%d", "tier in (%d)", "!other,tier==%d"}[random.IntN(3)], random.IntN(41)))
		if err != nil || !held {
			t.Fatal(held, err)
		}
		chosen, from := Selector{[]string{"", "n0", "n1"}[random.IntN(3)], byLabel, Everything.Fields}, []string{"", "n0/15"}[random.IntN(2)]
		inRange := slices.Collect(snapshot.Candidates(Selector{chosen.Namespace, Everything.Labels, Everything.Fields}, from))
		if got := snapshot.Count(chosen, from); got != len(inRange) {
			t.Fatalf("it counts %d from %q in %q, and has %d", got, from, chosen.Namespace, len(inRange))
		}
		want := slices.DeleteFunc(inRange, func(o *wire.Object) bool { return !chosen.Matches(o) })
		if got := slices.Collect(snapshot.Candidates(chosen, from)); !slices.Equal(got, want) {
			t.Fatalf("%v from %q has %d candidates, and %d match", chosen, from, len(got), len(want))
		}
	}
	if latest := s.Latest(); latest.byLabel.Len() != len(pods) {
		t.Errorf("%d labels are indexed for %d pods", latest.byLabel.Len(), len(pods))
	}
}

func TestAnObjectWithVeryManyLabelsIsFoundAndEmptiesNoRing(t *testing.T) {
	s := emptyStore()
	for i := range int64(100) {
		apply(t, s, watch.Added, pod{namespace: "a", name: fmt.Sprint("p", i), tier: fmt.Sprint(i), revision: 2 + i})
	}
	for revision, what := range []watch.EventType{watch.Added, watch.Modified} {
		event := pod{namespace: "a", name: "many", revision: int64(200 + revision)}.event(t, what)
		event.Object.Labels = wire.Labels(fmt.Sprint(strings.Repeat("k\x00v\x00", 5000), "tier\x007\x00r\x00", revision, "\x00"))
		if err := s.Apply(event); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for o := range s.Latest().Candidates(selector("", "", labels.Set{"tier": "7"}), "") {
		got = append(got, o.Key)
	}
	if !slices.Equal(got, []string{"a/many", "a/p7"}) || s.Oldest() != 1 {
		t.Errorf("the candidates are %q, and the ring starts at %d", got, s.Oldest())
	}
}
