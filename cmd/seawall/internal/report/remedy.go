package report

import (
	"encoding/json"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/encode"
	"seawall.dev/seawall/cmd/seawall/internal/rulename"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	"seawall.dev/seawall/internal/remedy"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	// notableCost is the cost a second from which a workload gets a remedy.
	notableCost = 0.05
	// A rule allows half of a workload's peak, and at most half of what makes a storm.
	allowedCost = 0.25
	// manyClients is how many clients suggest one on each node.
	manyClients = 10
)

func remedyFor(row *policyv1.Totals, fleet bool) string {
	parts := row.GetParts()
	return remedy.For(remedy.Request{
		Verb: parts.GetVerb(), Group: parts.GetApiGroup(), Resource: parts.GetResource(), Scope: parts.GetScope(), HasSelector: parts.GetHasSelector(), Fleet: fleet,
	})
}

// ruleFor returns no rule for the control plane, which a limit could stop, or for a name that a rule
// would read as a pattern or cannot hold.
func ruleFor(row *policyv1.Totals, peakCost float64, names rulename.Taken) string {
	parts, workload := row.GetParts(), row.GetWorkload()
	limitable := row.GetLevel() == "people" || row.GetLevel() == "workloads" || row.GetLevel() == "lowest"
	if !limitable || strings.HasPrefix(workload, "(") || strings.Contains(workload+parts.GetVerb()+parts.GetResource()+parts.GetApiGroup(), "*") {
		return ""
	}
	match := &policy.Match{Users: []string{workload}, Verbs: []string{parts.GetVerb()}, APIGroups: []string{parts.GetApiGroup()}, Resources: []string{parts.GetResource()}, Scope: parts.GetScope()}
	short := workload
	if account := view.Workload(workload); account != workload {
		match.Users, match.ServiceAccounts = nil, []string{account}
		_, short, _ = strings.Cut(account, "/")
	}
	if strings.HasPrefix(parts.GetResource(), "/") {
		match.APIGroups, match.Resources, match.NonResourcePaths = nil, nil, []string{parts.GetResource(), parts.GetResource() + "/*"}
	}
	allowed := max(time.Duration(min(peakCost/2, allowedCost)*float64(time.Minute)).Round(time.Second), time.Second)
	rules := []policy.Rule{{
		Name: names.Next("pace", short, parts.GetVerb(), parts.GetResource()), Match: match,
		Limit: &policy.Limit{Per: policy.PerWorkload, Cost: policy.Duration(allowed.String()), Every: "1m"},
	}}
	if (&policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind, Rules: rules}).Validate() != nil {
		return ""
	}
	document, _ := json.Marshal(rules) // it has only text and numbers
	rule, _ := encode.CompactYAML(document)
	return rule
}
