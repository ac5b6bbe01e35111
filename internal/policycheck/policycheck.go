// Package policycheck finds what is wrong with a policy that is valid: harm to
// what a cluster needs, rules that can never act, and rules that miss another way
// of doing the same thing.
//
// It makes up requests and asks the real matcher about them, so it cannot come to
// read a rule differently from the proxy. It needs no traffic and no apiserver, and
// uses what is known of either to guess less.
package policycheck

import (
	"fmt"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// maxWarnings bounds one policy's.
const maxWarnings = 1000

// A Cluster is what is known of the one that a policy is for.
type Cluster struct {
	ControlPlaneUsers, BreakGlassUsers []string

	// The rest is empty if unknown.
	Nodes     int
	Discovery []*metav1.APIResourceList
	// Recent yields requests of nodes and control-plane identities.
	Recent iter.Seq[policy.Request]
}

// Vet judges a candidate, and marks the harm that current has too. Both must be
// valid, but current may be nil.
func (c *Cluster) Vet(current, candidate *policy.Policy) *policyv1.Preview {
	if current == nil {
		current = new(policy.Policy)
	}
	rules := compile(candidate.Rules)
	return &policyv1.Preview{Harms: c.harms(current, candidate, rules), Warnings: c.warnings(rules)}
}

func (c *Cluster) warnings(rules *ruleSet) (warnings []*policyv1.Warning) {
	resources := newCatalog(c.Discovery)
	for _, r := range rules.each {
		if r.Match == nil {
			continue
		}
		problems := resources.mistakes(r.Match)
		if dead := r.contradiction(); dead != "" {
			problems = append(problems, "can never act: "+dead)
		} else {
			problems = append(append(problems, rules.shadows(r)...), rules.misses(r)...)
		}
		for _, problem := range problems {
			if len(warnings) == maxWarnings {
				return warnings
			}
			warnings = append(warnings, &policyv1.Warning{Rule: r.Name, Message: fmt.Sprintf("rule %q %s", r.Name, problem)})
		}
	}
	return warnings
}
