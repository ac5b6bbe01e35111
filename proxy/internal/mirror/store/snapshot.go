package store

import (
	"cmp"
	"iter"
	"sort"
	"strings"

	"github.com/tidwall/btree"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// The fields that a Selector may name. The last two are for pods.
const (
	NameField      = "metadata.name"
	NamespaceField = "metadata.namespace"
	NodeField      = "spec.nodeName"
	PhaseField     = "status.phase"
)

// A Selector picks objects. Labels and Fields may not be nil.
type Selector struct {
	// Namespace is empty for all.
	Namespace string
	Labels    labels.Selector
	Fields    fields.Selector
}

// Everything picks every object.
var Everything = Selector{Labels: labels.Everything(), Fields: fields.Everything()}

// Matches is false for nil.
func (s Selector) Matches(o *wire.Object) bool {
	return o != nil && (s.Namespace == "" || s.Namespace == o.Namespace()) &&
		(s.Fields.Empty() || s.Fields.Matches((*fieldsOf)(o))) && (s.Labels.Empty() || s.Labels.Matches(&o.Labels))
}

// Prefix starts the key of every object that it picks.
func (s Selector) Prefix() string {
	if s.Namespace == "" {
		return ""
	}
	return s.Namespace + "/"
}

// end is above every key that it picks, since no name has that byte.
func (s Selector) end() string { return s.Prefix() + "\xff" }

type fieldsOf wire.Object

func (*fieldsOf) Has(string) bool { return true }

func (f *fieldsOf) Get(field string) string {
	switch o := (*wire.Object)(f); field {
	case NameField:
		return o.Name()
	case NamespaceField:
		return o.Namespace()
	case NodeField:
		return o.Node
	case PhaseField:
		return o.Phase
	default:
		panic("a selector names a field that is not kept")
	}
}

type tree = btree.BTreeG[*wire.Object]

// A Snapshot is all objects at one revision. It never changes, and needs no lock.
type Snapshot struct {
	Revision int64

	namespaced bool
	// byNode is nil except for pods.
	byKey, byNode *tree
	byLabel       labelIndex
}

func emptySnapshot(kind *wire.Kind) Snapshot {
	// Small nodes, since each change copies those on its path.
	options := btree.Options{Degree: 8, NoLocks: true}
	s := Snapshot{namespaced: kind.Namespaced, byKey: btree.NewBTreeGOptions(func(a, b *wire.Object) bool { return a.Key < b.Key }, options)}
	if s.byLabel = newLabelIndex(options); kind.IsPod() {
		s.byNode = btree.NewBTreeGOptions(func(a, b *wire.Object) bool {
			return cmp.Or(strings.Compare(a.Node, b.Node), strings.Compare(a.Key, b.Key)) < 0
		}, options)
	}
	return s
}

// freeze returns what s now holds. Its trees share their nodes with those of s, which
// copies a node before it changes it.
func (s Snapshot) freeze() Snapshot {
	if s.byKey, s.byLabel = s.byKey.Copy(), (labelIndex{s.byLabel.Copy()}); s.byNode != nil {
		s.byNode = s.byNode.Copy()
	}
	return s
}

// replace takes nil for an object that comes or goes, and returns how many entries of labels it touched.
func (s Snapshot) replace(old, updated *wire.Object) (labels int) {
	for _, t := range [...]*tree{s.byKey, s.byNode} {
		if t != nil && old != nil && (updated == nil || t == s.byNode && updated.Node != old.Node) {
			t.Delete(old)
		}
		if t != nil && updated != nil {
			t.Set(updated)
		}
	}
	return s.byLabel.replace(old, updated)
}

// Len counts its objects.
func (s Snapshot) Len() int { return s.byKey.Len() }

// Get returns nil if there is no such object.
func (s Snapshot) Get(key string) *wire.Object {
	o, _ := s.byKey.Get(&wire.Object{Key: key})
	return o
}

// scansPerLookup is how many objects can be looked at in order, in the time that finding one by its key takes.
const scansPerLookup = 8

// Candidates yields, in order and from a key on, the objects that no index rules out.
func (s Snapshot) Candidates(selector Selector, from string) iter.Seq[*wire.Object] {
	prefix := selector.Prefix()
	node, byNode := selector.Fields.RequiresExactMatch(NodeField)
	name, byName := selector.Fields.RequiresExactMatch(NameField)
	return func(yield func(*wire.Object) bool) {
		start := &wire.Object{Node: node, Key: max(from, prefix)}
		switch {
		case byName && (prefix != "" || !s.namespaced):
			if o := s.Get(prefix + name); o != nil && o.Key >= from {
				yield(o)
			}
		case byNode && s.byNode != nil:
			s.byNode.Ascend(start, func(o *wire.Object) bool { return o.Node == node && strings.HasPrefix(o.Key, prefix) && yield(o) })
		case s.yieldByLabel(selector, from, yield):
		case prefix == "":
			s.byKey.Ascend(start, yield)
		default:
			s.byKey.Ascend(start, func(o *wire.Object) bool { return strings.HasPrefix(o.Key, prefix) && yield(o) })
		}
	}
}

// yieldByLabel reports whether the index of labels was worth using.
func (s Snapshot) yieldByLabel(selector Selector, from string, yield func(*wire.Object) bool) bool {
	label, count := s.byLabel.rarest(selector, from)
	if count > s.Len() || count*scansPerLookup > s.Count(selector, from) {
		return false
	}
	for key := range s.byLabel.keys(label, selector.Prefix(), from) {
		if !yield(s.Get(key)) {
			break
		}
	}
	return true
}

// Count returns how many objects the selector's namespace has from a key on, whether or not they match.
func (s Snapshot) Count(selector Selector, from string) int {
	return countRange(s.byKey, &wire.Object{Key: max(from, selector.Prefix())}, &wire.Object{Key: selector.end()})
}

// countRange counts the items from one up to another, without visiting them.
func countRange[T any](t *btree.BTreeG[T], from, to T) int {
	position := func(bound T) int {
		return sort.Search(t.Len(), func(i int) bool {
			item, _ := t.GetAt(i)
			return !t.Less(item, bound)
		})
	}
	return max(position(to)-position(from), 0)
}
