package apf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"seawall.dev/seawall/cmd/seawall/internal/rulename"
	"seawall.dev/seawall/policy"
)

// The API's defaults for a field that is left out.
const defaultPrecedence, defaultShares = 1000, 30

// builtinLevels are the nearest to each of Kubernetes' own.
var builtinLevels = map[string]string{
	"exempt": "control-plane", "leader-election": "control-plane", "node-high": "control-plane", "system": "control-plane", "workload-high": "control-plane",
	"global-default": "people", "workload-low": "workloads", "catch-all": "lowest",
}

// retiredSchemas were among Kubernetes' own in a supported release.
var retiredSchemas = []string{"endpoint-controller", "workload-leader-election"}

// An Import is a policy, and what became of the objects.
type Import struct {
	Policy *policy.Policy
	// Levels says what each priority level in use became, and Lost what has no equivalent.
	Levels, Lost []string
	// Defaults counts Kubernetes' own objects.
	Defaults int

	names rulename.Taken
	// keepLevel matches what earlier schemas send to the operator's own priority levels. Later rules except it.
	keepLevel []policy.Match
}

// Every rule excepts these, or its level would override those that seawall gives to leader leases and storms.
var (
	leaderLeases = policy.Match{Verbs: []string{"get", "create", "update", "patch"}, APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}}
	storms       = policy.Match{Storm: new(true)}
)

func (i *Import) lose(format string, args ...any) {
	if lost := fmt.Sprintf(format, args...); !slices.Contains(i.Lost, lost) {
		i.Lost = append(i.Lost, lost)
	}
}

// Import returns rules in the order in which the apiserver tries the FlowSchemas.
func (o *Objects) Import() (*Import, error) {
	if len(o.schemas) == 0 {
		return nil, errors.New("there is no FlowSchema; " + wanted)
	}
	i := &Import{names: rulename.Taken{}, Policy: &policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind, Metadata: policy.Metadata{Name: "imported"}}}
	for _, name := range slices.Sorted(maps.Keys(o.levels)) {
		switch level := o.levels[name]; {
		case builtinLevels[name] == "":
		case level.Annotations[flowcontrolv1.AutoUpdateAnnotationKey] == "false" && name != "exempt" && name != "catch-all":
			i.lose("%s: your changes to this priority level. Set the share of the level %s instead.", name, builtinLevels[name])
		default:
			i.Defaults++
		}
	}
	precedence := func(s *flowcontrolv1.FlowSchema) int32 { return cmp.Or(s.Spec.MatchingPrecedence, defaultPrecedence) }
	for _, schema := range slices.SortedFunc(maps.Values(o.schemas), func(a, b *flowcontrolv1.FlowSchema) int {
		return cmp.Or(cmp.Compare(precedence(a), precedence(b)), cmp.Compare(a.Name, b.Name))
	}) {
		switch {
		case isDefault(schema):
			i.Defaults++
		case precedence(schema) > bootstrap.SuggestedFlowSchemaGlobalDefault.Spec.MatchingPrecedence && o.schemas["global-default"] != nil:
			i.lose("%s: left out, since global-default takes every request before it.", schema.Name)
		default:
			if level, found := o.levelOf(schema, i); found {
				i.addRules(schema, level, o.takenBefore(precedence(schema)))
			}
		}
	}
	return i, i.Policy.Validate()
}

// isDefault reports whether a schema is one of Kubernetes' own. If the apiserver keeps it up to date, its
// spec may be that of another release.
func isDefault(schema *flowcontrolv1.FlowSchema) bool {
	kept := schema.Annotations[flowcontrolv1.AutoUpdateAnnotationKey] == "true"
	for _, builtin := range slices.Concat(bootstrap.MandatoryFlowSchemas, bootstrap.SuggestedFlowSchemas) {
		if builtin.Name == schema.Name {
			return kept || equality.Semantic.DeepEqual(builtin.Spec, schema.Spec)
		}
	}
	return kept && slices.Contains(retiredSchemas, schema.Name)
}

// levelOf returns no level for a limited one of the operator's own: its shares are a size, and say
// nothing of who comes first.
func (o *Objects) levelOf(schema *flowcontrolv1.FlowSchema, i *Import) (level string, found bool) {
	name := schema.Spec.PriorityLevelConfiguration.Name
	given, became := o.levels[name], ""
	switch {
	case name == "exempt" || given != nil && given.Spec.Type == flowcontrolv1.PriorityLevelEnablementExempt:
		level, became = "control-plane", "control-plane: it is exempt"
		i.lose("%s: being exempt. Only --break-glass-users pass every limit.", schema.Name)
	case builtinLevels[name] != "":
		level, became = builtinLevels[name], builtinLevels[name]+": it is Kubernetes' own"
	case given == nil || given.Spec.Limited == nil:
		i.lose("%s: left out, since its priority level %s was not given.", schema.Name, name)
		return "", false
	default:
		became = "no rule: shares are a size, so its callers keep their levels"
		i.lose("%s: its %d shares, and its own queues, lending and borrowing. To confine its callers, write a rule with a limit.",
			name, *cmp.Or(given.Spec.Limited.NominalConcurrencyShares, new(int32(defaultShares))))
	}
	if line := fmt.Sprintf("%s became %s.", name, became); !slices.Contains(i.Levels, line) {
		i.Levels = append(i.Levels, line)
	}
	if method := schema.Spec.DistinguisherMethod; method != nil && method.Type == flowcontrolv1.FlowDistinguisherMethodByNamespaceType {
		i.lose("%s: fairness by namespace. Seawall is fair by workload.", schema.Name)
	}
	return level, true
}

// takenBefore returns the callers that Kubernetes' own schemas match at a lower precedence. Those schemas
// become no rules, so an imported rule must except their callers.
func (o *Objects) takenBefore(precedence int32) []policy.Match {
	taken := []policy.Match{{Levels: []string{"heartbeats", "control-plane"}}}
	for _, builtin := range []*flowcontrolv1.FlowSchema{
		bootstrap.MandatoryFlowSchemaExempt, bootstrap.SuggestedFlowSchemaKubeSystemServiceAccounts, bootstrap.SuggestedFlowSchemaServiceAccounts,
	} {
		if given := o.schemas[builtin.Name]; builtin.Spec.MatchingPrecedence < precedence && (given == nil || isDefault(given)) {
			callers, _ := callersOf(builtin.Spec.Rules[0].Subjects, func(string) {})
			taken = append(taken, callers)
		}
	}
	return taken
}

func (i *Import) addRules(schema *flowcontrolv1.FlowSchema, level string, taken []policy.Match) {
	for _, rules := range schema.Spec.Rules {
		for _, selected := range matchesOf(rules, func(lost string) { i.lose("%s: %s", schema.Name, lost) }) {
			match := selected.Match
			switch err := validate(match); {
			case err != nil:
				i.lose("%s: one of its rules, since %s", schema.Name, strings.ReplaceAll(err.Error(), "rules[0].", ""))
			case level == "":
				if i.keepLevel = append(i.keepLevel, match); selected.except != nil {
					i.lose("%s: leaving out what has a namespace. Later rules except that too.", schema.Name)
				}
			case onlyLeaderLeases(match):
				i.lose("%s: its rule for leases. Seawall serves leader leases first by itself.", schema.Name)
			default:
				if level != "control-plane" && namesControlPlane(match) {
					i.lose("%s: any lowering of nodes and the control plane, which the rules except.", schema.Name)
				}
				i.Policy.Rules = append(i.Policy.Rules, policy.Rule{
					Name: i.names.Next(schema.Name), Match: &match, Level: level,
					Except: slices.Concat(selected.except, taken, []policy.Match{leaderLeases, storms}, i.keepLevel),
				})
			}
		}
	}
}

func validate(match policy.Match) error {
	rule := policy.Rule{Name: "any", Match: &match, Deny: new(policy.Deny)}
	return (&policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind, Rules: []policy.Rule{rule}}).Validate()
}

func onlyLeaderLeases(match policy.Match) bool {
	return slices.Equal(match.Resources, leaderLeases.Resources) && match.Verbs != nil && sets.New(leaderLeases.Verbs...).HasAll(match.Verbs...)
}

func namesControlPlane(match policy.Match) bool {
	return slices.ContainsFunc(slices.Concat(match.Users, match.Groups, match.ServiceAccounts), func(name string) bool {
		return strings.HasPrefix(name, "system:node") || strings.HasPrefix(name, "system:kube-") || strings.HasPrefix(name, "kube-system/")
	})
}
