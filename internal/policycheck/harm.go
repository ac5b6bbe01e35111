package policycheck

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	// maxHarms bounds those of rules that are new, and those that are not.
	maxHarms     = 100
	maxVictims   = 50
	namedVictims = 3
	// maxAssigned bounds the users that a policy can add to the protected ones.
	maxAssigned = 256
)

// A harmCheck compares what two policies do to the needs of protected callers.
type harmCheck struct {
	current, candidate *compiledPolicy
	// users are those of the control plane. Nodes and bootstrap tokens are protected too.
	users                     []string
	nodes                     int
	needs                     []need
	nodeSources, otherSources []netip.Addr
	// gained says how much more often the candidate names a value than the current policy.
	gained map[string]int
	// starving has the victims of each current limit that has been asked about.
	starving map[*rule]sets.Set[string]
}

func (c *Cluster) harms(current, candidate *policy.Policy, rules *ruleSet) []*policyv1.Harm {
	h := &harmCheck{current: withLevels(current, compile(current.Rules)), candidate: withLevels(candidate, rules), nodes: plannedNodes(c.Nodes)}
	h.gained, h.starving = gains(current, candidate), map[*rule]sets.Set[string]{}
	users := sets.New(c.ControlPlaneUsers...)
	for _, level := range candidate.Levels {
		if level.Name == controlPlane {
			users.Insert(level.Users[:min(len(level.Users), maxAssigned)]...)
		}
	}
	h.users = sets.List(users.Delete(c.BreakGlassUsers...))
	h.needs = needsOf(h.users)
	if c.Recent != nil {
		h.addRecentNeeds(c.Recent)
	}

	harms, counts := h.settingHarms(candidate.Levels), map[bool]int{}
	for _, r := range rules.each {
		if r.Match == nil || r.Observe || r.Deny == nil && r.Limit == nil && r.Level == "" || counts[false] >= maxHarms {
			continue
		}
		for _, harm := range h.ruleHarms(r) {
			counts[harm.GetExisting()]++
			if counts[harm.GetExisting()] <= maxHarms {
				harms = append(harms, harm)
			}
		}
	}
	return harms
}

func (h *harmCheck) ruleHarms(r *rule) (harms []*policyv1.Harm) {
	examples, _ := examplesOf(r.Match)
	targets := h.targetsOf(h.candidate, r, examples)
	// already reports whether the current policy does as much to a need, short of denying it.
	add := func(victims []need, verb, detail string, already func(need, []*rule) bool) {
		if len(victims) == 0 {
			return
		}
		fresh := slices.DeleteFunc(slices.Clone(victims), func(n need) bool {
			rules := h.current.enforced(h.current.leveled(n.Request))
			return slices.ContainsFunc(rules, func(r *rule) bool { return r.Deny != nil }) || already(n, rules)
		})
		harm := &policyv1.Harm{Rule: r.Name, Existing: len(fresh) == 0}
		if !harm.GetExisting() {
			victims = fresh
		}
		var whom string
		harm.Victims, whom = nameVictims(victims)
		harm.Message = fmt.Sprintf("rule %q would %s %s%s", r.Name, verb, whom, detail)
		harms = append(harms, harm)
	}
	if r.Deny != nil {
		add(targets, "deny", "", func(need, []*rule) bool { return false })
	}
	if r.Limit != nil {
		starved, why := h.starved(r, targets, examples)
		add(starved, "starve", ": "+why, func(n need, rules []*rule) bool {
			return slices.ContainsFunc(rules, func(old *rule) bool {
				return old.Limit != nil && asTight(old.Limit, r.Limit) && h.starvedBy(old).Has(workloadOf(&n.Request))
			})
		})
	}
	if r.Level != "" {
		demoted := slices.DeleteFunc(targets, func(n need) bool {
			if !below(r.Level, n.Level) {
				return true
			}
			_, by := h.candidate.placement(n.Request)
			return by != r
		})
		add(demoted, "demote", " to level "+r.Level, func(n need, _ []*rule) bool {
			level, _ := h.current.placement(n.Request)
			return !below(r.Level, level)
		})
	}
	return harms
}

func nameVictims(needs []need) (victims []string, sentence string) {
	var named []string
	seen := sets.New[string]()
	for _, n := range needs {
		victim := workloadOf(&n.Request)
		if seen.Has(victim) {
			continue
		}
		seen.Insert(victim)
		if strings.HasPrefix(n.User, nodePrefix) && n.User != anyNode && n.every > 0 {
			victim = n.User
		}
		victims = append(victims, strings.ToValidUTF8(victim, "?"))
		if len(named) < namedVictims {
			named = append(named, fmt.Sprintf("%.200s (%.200s)", victim, describe(&n.Request)))
		}
	}
	sentence = strings.Join(named, ", ")
	if more := len(victims) - len(named); more > 0 {
		sentence += fmt.Sprintf(" and %d more", more)
	}
	return victims[:min(len(victims), maxVictims)], oneLine(sentence)
}

// oneLine keeps a caller's text from passing for a line of the refusal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text, "?"))
}

// Remedy says how to get past harms.
func Remedy(harms []*policyv1.Harm) string {
	if slices.ContainsFunc(harms, func(harm *policyv1.Harm) bool { return harm.GetRule() != "" }) {
		return "To spare them, give the rule except: [{levels: [heartbeats, control-plane]}]. To apply it as it is, add --force"
	}
	return "To apply it as it is, add --force"
}
