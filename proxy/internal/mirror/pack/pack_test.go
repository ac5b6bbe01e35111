package pack

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

var kind = &wire.Kind{APIVersion: "v1", Name: "Node"}

func object(t *testing.T, name int, content string) *wire.Object {
	for event, err := range kind.ReadEvents(strings.NewReader(fmt.Sprintf(`{"object":{"metadata":{"name":"%05d","resourceVersion":"1"},"spec":%q}}`, name, content))) {
		if err == nil {
			return event.Object
		}
	}
	t.Fatal("the object cannot be read")
	return nil
}

// check returns how many runs had to be deflated.
func check(t *testing.T, c *Cache, form wire.Form, objects []*wire.Object) (deflated int) {
	t.Helper()
	var packed, plain bytes.Buffer
	head, w := strings.Repeat("h", 70_000), bufio.NewWriter(&packed) // more than a stored block
	if err := c.WriteList(w, form, head, objects, "tail", func(work func()) { deflated++; work() }); err != nil {
		t.Fatal(err)
	}
	w.Flush()
	w.Reset(&plain)
	form.WriteItems(w, objects)
	w.Flush()
	member, err := gzip.NewReader(&packed)
	if err != nil {
		t.Fatal(err)
	}
	member.Multistream(false)
	if got, err := io.ReadAll(member); err != nil || packed.Len() > 0 || string(got) != head+plain.String()+"tail" {
		t.Fatalf("its first member has %d bytes, for items of %d, and %d follow: %v", len(got), plain.Len(), packed.Len(), err)
	}
	return deflated
}

func manyObjects(t *testing.T) (objects []*wire.Object) {
	random := rand.New(rand.NewPCG(1, 2))
	for name := range 1000 {
		objects = append(objects, object(t, name, strings.Repeat(fmt.Sprint(random.Int()), random.IntN(40))))
	}
	return objects
}

func TestOnlyWhatHasChangedIsCompressedAgain(t *testing.T) {
	c, form, objects := NewCache(1<<30), kind.Form(false), manyObjects(t)
	if first, again := check(t, c, form, objects), check(t, c, form, objects); first < 5 || again != 0 {
		t.Errorf("%d runs were deflated at first, and %d again", first, again)
	}
	objects[500] = object(t, 500, "changed")
	if deflated := check(t, c, form, objects); deflated != 1 {
		t.Errorf("one change cost %d runs", deflated)
	}
	if c.Sweep(0); c.Bytes() != 0 {
		t.Errorf("%d bytes are left after a sweep", c.Bytes())
	}
}

func TestNoListGetsAnObjectOfAnother(t *testing.T) {
	c, objects := NewCache(1<<30), manyObjects(t)
	check(t, c, kind.Form(false), objects)
	check(t, c, kind.Form(true), objects)
	for _, left := range []int{1, 500, 998} { // a run keeps its ends
		check(t, c, kind.Form(false), slices.Delete(slices.Clone(objects), left, left+1))
	}
	check(t, c, kind.Form(false), nil)
}

func TestTheCacheKeepsToItsLimit(t *testing.T) {
	const limit = 10_000
	c := NewCache(limit)
	if check(t, c, kind.Form(false), manyObjects(t)); c.Bytes() == 0 || c.Bytes() > limit {
		t.Errorf("it holds %d bytes", c.Bytes())
	}
}

func TestListsThatAreSeldomRepeatedGiveWayToAFleets(t *testing.T) {
	form, fleets, probe := kind.Form(false), manyObjects(t)[:400], NewCache(1<<30)
	runs := check(t, probe, form, fleets)
	c, random, name := NewCache(2*probe.Bytes()), rand.New(rand.NewPCG(3, 4)), len(fleets)
	tenantLists := func() {
		name++
		own := []*wire.Object{object(t, name, fmt.Sprint(random.Perm(200)))}
		check(t, c, form, own)
		check(t, c, form, own)
	}
	for range 200 {
		tenantLists()
	}
	deflated := 0
	for round := range 60 {
		tenantLists()
		if again := check(t, c, form, fleets); round >= 50 {
			deflated += again
		}
	}
	// Cuts and evictions are by chance, and now and then leave a run or two out. Without giving way, all would be.
	if deflated > 10*runs/2 {
		t.Errorf("ten lists of %d runs still had %d deflated", runs, deflated)
	}
}
