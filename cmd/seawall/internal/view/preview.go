package view

import (
	"slices"
	"strings"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Warnings gives each a line.
func Warnings[W interface{ GetMessage() string }](warnings []W) (page text.Page) {
	for _, warning := range warnings {
		page.Addf("Warning: %s", warning.GetMessage())
	}
	return page
}

// Cautions warns of all but the harm that the current revision does too.
func Cautions(preview *policyv1.Preview) text.Page {
	harms := slices.DeleteFunc(slices.Clone(preview.GetHarms()), (*policyv1.Harm).GetExisting)
	return append(Warnings(harms), Warnings(preview.GetWarnings())...)
}

// RuleImpacts shows whose recent requests fit each changed rule.
func RuleImpacts(preview *policyv1.Preview) (page text.Page) {
	if len(preview.GetRules()) == 0 {
		return nil
	}
	page.Addf("Requests of the last minute, and open watches, that fit each changed rule:")
	rows := [][]string{{"RULE", "CHANGE", "WORKLOAD", "LEVEL", "CLIENTS"}}
	for _, rule := range preview.GetRules() {
		add := func(cells ...string) {
			rows = append(rows, append([]string{rule.GetRule(), strings.ToLower(strings.TrimPrefix(rule.GetChange().String(), "RULE_CHANGE_"))}, cells...))
		}
		impact := rule.GetImpact()
		for _, hit := range impact.GetHits() {
			add(Workload(hit.GetWorkload()), hit.GetLevel(), whole(hit.GetClients()))
		}
		if listed := uint32(len(impact.GetHits())); listed == 0 {
			add("(nobody)")
		} else if impact.GetWorkloads() > listed {
			add("(and " + whole(impact.GetWorkloads()-listed) + " more)")
		}
	}
	page.AddTable(rows)
	if unlisted := int(preview.GetChangedRules()) - len(preview.GetRules()); unlisted > 0 {
		page.Addf("and %s not shown", Count(unlisted, "changed rule"))
	}
	return page
}
