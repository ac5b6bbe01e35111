package view

import (
	"cmp"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Verdict returns a verdict in words.
func Verdict(verdict policyv1.Verdict) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(verdict.String(), "VERDICT_")), "_", " ")
}

// Explanation shows what seawall would do with a request, and why.
func Explanation(e *policyv1.ExplainResponse) (page text.Page) {
	var rows [][]string
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []string{label, value})
		}
	}
	verdict := Verdict(e.GetVerdict())
	if e.GetVerdict() == policyv1.Verdict_VERDICT_ADMITTED {
		verdict += " (the apiserver still authorizes it)"
	}
	add("Verdict:", verdict)
	add("Message:", e.GetMessage())
	add("User:", e.GetUser())
	add("Shape:", e.GetShape())
	if e.GetStorm() {
		add("Storm:", "yes")
	}
	add("Level:", because(e.GetLevel(), e.GetLevelReason()))
	add("Cost:", because(describeCost(e), e.GetCostReason()))
	add("Remedy:", e.GetRemedy())
	add("Route:", cmp.Or(e.GetUpstreamGroup(), "default"))
	add("Mirror:", e.GetMirrorReason())
	if c := e.GetMirrorCopy(); c != nil {
		add("Copy:", describeCopy(c))
	}
	label := "Rules:"
	if len(e.GetRules()) == 0 {
		add(label, "none matches")
	}
	for _, rule := range e.GetRules() {
		actions := strings.Join(rule.GetActions(), ", ")
		if rule.GetObserve() {
			actions += " (observed only)"
		}
		add(label, withReason(rule.GetName(), actions))
		label = ""
	}
	if e.GetCandidate() {
		add("Policy:", "the one given, which is not in force")
	} else {
		add("Revision:", whole(e.GetRevision()))
	}
	page.AddTable(rows)
	if e.GetObserving() {
		page.Addf("%s", observingNote)
	}
	return page
}

func describeCost(e *policyv1.ExplainResponse) string {
	if e.GetCost() == nil {
		return "not shown"
	}
	cost := e.GetCost().AsDuration().Round(10 * time.Microsecond).String()
	if e.GetHeavy() {
		cost += ", heavy"
	}
	return cost
}

func because(value, reason string) string {
	if reason == "" {
		return value
	}
	return value + " (" + reason + ")"
}
