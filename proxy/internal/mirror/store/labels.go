package store

import (
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// A labelled is one label of one object. It has the object's key and not the object, so the index
// changes only when labels do. Labels that share a hash only add candidates.
type labelled struct {
	label uint64
	key   string
}

// labelledBytes is what one takes in a tree whose nodes are half full.
const labelledBytes = 48

// An object with more than mostLabels has one entry, under anyLabel, and is a candidate for every selector.
// Anyone who may write it could otherwise make one change as costly as thousands.
const mostLabels, anyLabel = 64, 0

func entriesOf(o *wire.Object) (entries []labelled) {
	if o == nil {
		return nil
	}
	for key, value := range o.Labels.All() {
		if len(entries) == mostLabels {
			return []labelled{{anyLabel, o.Key}}
		}
		entries = append(entries, labelled{hashLabel(key, value), o.Key})
	}
	return entries
}

var labelSeed = maphash.MakeSeed()

func hashLabel(key, value string) uint64 { return maphash.Comparable(labelSeed, [2]string{key, value}) }

type labelIndex struct{ *btree.BTreeG[labelled] }

func newLabelIndex(options btree.Options) labelIndex {
	return labelIndex{btree.NewBTreeGOptions(func(a, b labelled) bool {
		return a.label < b.label || a.label == b.label && a.key < b.key
	}, options)}
}

// replace takes nil for an object that comes or goes, and returns how many entries it touched.
func (x labelIndex) replace(old, updated *wire.Object) (touched int) {
	if old != nil && updated != nil && old.Labels == updated.Labels {
		return 0
	}
	gone, come := entriesOf(old), entriesOf(updated)
	for _, entry := range gone {
		x.Delete(entry)
	}
	for _, entry := range come {
		x.Set(entry)
	}
	return len(gone) + len(come)
}

// keys yields, in order and from a key on, those with a prefix whose objects may have a label.
func (x labelIndex) keys(label uint64, prefix, from string) iter.Seq[string] {
	unindexed := slices.Collect(x.keysUnder(anyLabel, prefix, from))
	if unindexed == nil {
		return x.keysUnder(label, prefix, from)
	}
	all := slices.AppendSeq(unindexed, x.keysUnder(label, prefix, from))
	slices.Sort(all)
	return slices.Values(all)
}

func (x labelIndex) keysUnder(label uint64, prefix, from string) iter.Seq[string] {
	return func(yield func(string) bool) {
		x.Ascend(labelled{label, max(from, prefix)}, func(l labelled) bool {
			return l.label == label && strings.HasPrefix(l.key, prefix) && yield(l.key)
		})
	}
}

// rarest returns the label that a selector requires and the fewest objects have, and how many those are.
// It returns the greatest count for a selector that requires none.
func (x labelIndex) rarest(selector Selector, from string) (label uint64, count int) {
	count = math.MaxInt
	terms, _ := selector.Labels.Requirements()
	for _, term := range terms {
		value, exact := selector.Labels.RequiresExactMatch(term.Key())
		if !exact {
			continue
		}
		hash := hashLabel(term.Key(), value)
		if n := countRange(x.BTreeG, labelled{hash, max(from, selector.Prefix())}, labelled{hash, selector.end()}); n < count {
			label, count = hash, n
		}
	}
	return label, count
}
