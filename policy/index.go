package policy

import (
	"net/netip"
	"slices"
	"strings"
)

type ruleSet [maxRules / 64]uint64

func (s *ruleSet) add(rule int) { s[rule/64] |= 1 << (rule % 64) }

func (s *ruleSet) unite(other *ruleSet) {
	if other != nil {
		for i := range s {
			s[i] |= other[i]
		}
	}
}

// A table files rules under keys, and knows which lengths its keys have.
type table[K comparable] struct {
	rules   map[K]*ruleSet
	lengths []int
}

func (t *table[K]) add(rule int, key K, length int) {
	if t.rules == nil {
		t.rules = map[K]*ruleSet{}
	}
	if t.rules[key] == nil {
		t.rules[key] = new(ruleSet)
	}
	t.rules[key].add(rule)
	if !slices.Contains(t.lengths, length) {
		t.lengths = append(t.lengths, length)
	}
}

// An index has the rules that might fit each value of one field. A pattern is
// filed under the longer of its literal start and end, which may be empty.
type index struct{ exact, starts, ends table[string] }

func (x *index) add(rule int, patterns []string) {
	for _, pattern := range patterns {
		start, _, wild := strings.Cut(pattern, "*")
		end := pattern[strings.LastIndex(pattern, "*")+1:]
		switch {
		case !wild:
			x.exact.add(rule, pattern, len(pattern))
		case len(end) > len(strings.TrimPrefix(start, serviceAccountPrefix)):
			x.ends.add(rule, end, len(end))
		default:
			x.starts.add(rule, start, len(start))
		}
	}
}

// collect adds the rules that might fit any of values.
func (x *index) collect(into *ruleSet, values ...string) {
	for _, value := range values {
		into.unite(x.exact.rules[value])
		for _, n := range x.starts.lengths {
			if n <= len(value) {
				into.unite(x.starts.rules[value[:n]])
			}
		}
		for _, n := range x.ends.lengths {
			if n <= len(value) {
				into.unite(x.ends.rules[value[len(value)-n:]])
			}
		}
	}
}

// A sourceIndex has the rules that fit each address.
type sourceIndex struct {
	anywhere ruleSet
	networks table[netip.Prefix]
}

func (x *sourceIndex) add(rule int, networks []netip.Prefix) {
	if networks == nil {
		x.anywhere.add(rule)
	}
	for _, network := range networks {
		x.networks.add(rule, network.Masked(), network.Bits())
	}
}

func (x *sourceIndex) collect(into *ruleSet, source netip.Addr) {
	into.unite(&x.anywhere)
	for _, bits := range x.networks.lengths {
		if bits <= source.BitLen() {
			into.unite(x.networks.rules[netip.PrefixFrom(source, bits).Masked()])
		}
	}
}
