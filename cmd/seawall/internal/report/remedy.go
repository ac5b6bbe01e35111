package report

import (
	"encoding/json"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/encode"
	"seawall.dev/seawall/cmd/seawall/internal/rulename"
	"seawall.dev/seawall/cmd/seawall/internal/view"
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

func remedyFor(row *policyv1.Totals) string {
	parts := row.GetParts()
	verb, resource, wide := parts.GetVerb(), parts.GetResource(), parts.GetScope() == "cluster" || parts.GetScope() == "namespace"
	core, many := parts.GetApiGroup() == "", row.GetClients() >= manyClients
	const watch = "List once and then watch, as an informer does, in place of polling."
	switch {
	case parts == nil || strings.HasPrefix(verb, "("):
		return ""
	case strings.HasPrefix(resource, "/"):
		return "Ask less often, and keep the answer."
	case resource == "tokenreviews" || resource == "subjectaccessreviews":
		return "Keep each review's answer for a while. An enforcing seawall answers repeats from its cache."
	case wide && core && many && resource == "pods" && verb == "list":
		return "Have each client ask only for its own node's pods, with fieldSelector=spec.nodeName=$NODE_NAME. " + watch
	case wide && core && many && resource == "pods":
		return "Have each client watch only its own node's pods, with fieldSelector=spec.nodeName=$NODE_NAME."
	case wide && core && many && resource == "nodes":
		return "Have each client watch only its own node, with fieldSelector=metadata.name=$NODE_NAME."
	case verb == "list" && wide && !parts.GetHasSelector():
		return watch + " Narrow it by a label or a namespace, or ask only for metadata."
	case verb == "list":
		return watch
	case verb == "watch":
		return "Keep the watch open, and resume it from the last resourceVersion, so that the collection is not sent again. Narrow it by a selector."
	case verb == "get":
		return "Watch the object, with fieldSelector=metadata.name=NAME, in place of polling it."
	case resource == "events":
		return "Send events through client-go's recorder, which counts repeats in place of writing each."
	}
	return "Write only when something has changed, and keep the object small: each write goes to etcd and to every watcher."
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
