package policycheck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	heartbeats   = "heartbeats"
	controlPlane = "control-plane"
	people       = "people"
	workloads    = "workloads"
	lowest       = "lowest"

	// minShare is a little more than storms get.
	minShare = 0.05
)

var ranking = []string{heartbeats, controlPlane, people, workloads, lowest}

// DefaultShares are the proxy's, by level.
var DefaultShares = map[string]int{heartbeats: 20, controlPlane: 30, people: 20, workloads: 25, lowest: 4}

func below(a, b string) bool { return slices.Index(ranking, a) > slices.Index(ranking, b) }

// A compiledPolicy says which rules and which level a need gets.
type compiledPolicy struct {
	*ruleSet
	assigned map[string]string
	shares   map[string]float64
}

func withLevels(p *policy.Policy, rules *ruleSet) *compiledPolicy {
	c := &compiledPolicy{ruleSet: rules, assigned: map[string]string{}, shares: map[string]float64{}}
	weights, total := maps.Clone(DefaultShares), 0
	for _, level := range p.Levels {
		for _, name := range level.Users {
			c.assigned[name] = level.Name
		}
		if level.Share != nil {
			weights[level.Name] = *level.Share
		}
	}
	for _, weight := range weights {
		total += weight
	}
	for level, weight := range weights {
		c.shares[level] = float64(weight) / float64(total)
	}
	return c
}

// leveled returns a protected caller's request with the level that it has before any rule.
func (c *compiledPolicy) leveled(r policy.Request) policy.Request {
	r.Level = cmp.Or(c.assigned[r.User], controlPlane)
	if r.Level == controlPlane && r.APIGroup == "coordination.k8s.io" && r.Resource == "leases" && r.Subresource == "" &&
		(r.Verb == "get" || r.Verb == "create" || r.Verb == "update") && workloadOf(&r) != bootstrappers {
		r.Level = heartbeats
	}
	return r
}

// placement returns the level at which a request waits, and the rule that says so, if any.
func (c *compiledPolicy) placement(r policy.Request) (level string, by *rule) {
	r = c.leveled(r)
	for _, fitting := range c.enforced(r) {
		if fitting.Level != "" {
			return fitting.Level, fitting
		}
	}
	return r.Level, nil
}

func (h *harmCheck) settingHarms(levels []policy.Level) (harms []*policyv1.Harm) {
	for _, level := range levels {
		for _, name := range level.Users {
			if below(level.Name, controlPlane) && h.protects(name) {
				harms = append(harms, &policyv1.Harm{
					Victims: []string{name}, Existing: !below(level.Name, cmp.Or(h.current.assigned[name], controlPlane)),
					Message: fmt.Sprintf("levels: listing %.200q under %s would demote it from %s", name, level.Name, controlPlane),
				})
			}
		}
	}
	for _, level := range []string{heartbeats, controlPlane} {
		if share := h.candidate.shares[level]; share < minShare {
			harms = append(harms, &policyv1.Harm{
				Victims: []string{level}, Existing: share >= h.current.shares[level],
				Message: fmt.Sprintf("levels: the shares would starve %s, with %.1f%% of the seats; give it at least %.0f%%", level, 100*share, 100*minShare),
			})
		}
	}
	return harms
}

func (h *harmCheck) protects(name string) bool {
	return slices.Contains(h.users, name) || strings.HasPrefix(name, nodePrefix) || strings.HasPrefix(name, bootstrapPrefix)
}

// matchesUnprotected reports whether a rule fits an example from a caller beyond the protected ones.
func (h *harmCheck) matchesUnprotected(r *rule, example policy.Request) bool {
	if h.protects(example.User) || slices.Contains(example.Groups, user.NodesGroup) || slices.Contains(example.Groups, bootstrappers) {
		return false
	}
	return slices.ContainsFunc([]string{people, workloads, lowest}, func(level string) bool {
		example.Level = level
		return r.fits(example)
	})
}
