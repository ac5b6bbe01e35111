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
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"seawall.dev/seawall/cmd/seawall/internal/rulename"
	"seawall.dev/seawall/policy"
)

const (
	// The API's defaults for a field that is left out.
	defaultPrecedence, defaultShares = 1000, 30
	// A level with fewer shares than global-default holds its callers back.
	ordinaryShares = 20
)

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
}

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
			if level := o.levelOf(schema, i); level != "" {
				i.addRules(schema, level, o.takenBefore(precedence(schema)))
			}
		}
	}
	return i, i.Policy.Validate()
}

// isDefault takes one that the apiserver keeps up to date for its own, whatever its release.
func isDefault(schema *flowcontrolv1.FlowSchema) bool {
	kept := schema.Annotations[flowcontrolv1.AutoUpdateAnnotationKey] == "true"
	for _, builtin := range slices.Concat(bootstrap.MandatoryFlowSchemas, bootstrap.SuggestedFlowSchemas) {
		if builtin.Name == schema.Name {
			return kept || equality.Semantic.DeepEqual(builtin.Spec, schema.Spec)
		}
	}
	return kept && slices.Contains(retiredSchemas, schema.Name)
}

// levelOf returns no level if there is nothing to go by.
func (o *Objects) levelOf(schema *flowcontrolv1.FlowSchema, i *Import) (level string) {
	name := schema.Spec.PriorityLevelConfiguration.Name
	given, why := o.levels[name], "it is Kubernetes' own"
	exempt := name == "exempt" || given != nil && given.Spec.Type == flowcontrolv1.PriorityLevelEnablementExempt
	switch {
	case exempt:
		level, why = "control-plane", "it is exempt"
		i.lose("%s: being exempt. Only --break-glass-users pass every limit.", schema.Name)
	case builtinLevels[name] != "":
		level = builtinLevels[name]
	case given == nil || given.Spec.Limited == nil:
		i.lose("%s: left out, since its priority level %s was not given.", schema.Name, name)
		return ""
	default:
		shares := *cmp.Or(given.Spec.Limited.NominalConcurrencyShares, new(int32(defaultShares)))
		if level, why = "people", fmt.Sprintf("it has %d shares, and global-default has %d", shares, ordinaryShares); shares < ordinaryShares {
			level = "lowest"
		}
		i.lose("%s: seats, queues, lending and borrowing of its own. Its callers share a level with others, fairly by workload.", name)
	}
	if line := fmt.Sprintf("%s became %s: %s.", name, level, why); !slices.Contains(i.Levels, line) {
		i.Levels = append(i.Levels, line)
	}
	if method := schema.Spec.DistinguisherMethod; method != nil && method.Type == flowcontrolv1.FlowDistinguisherMethodByNamespaceType {
		i.lose("%s: fairness by namespace. Seawall is fair by workload.", schema.Name)
	}
	return level
}

// takenBefore returns the callers whom Kubernetes' own schemas take first. Those are skipped, so
// nothing else keeps their callers from a rule for everyone.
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
		for _, match := range matchesOf(rules, func(lost string) { i.lose("%s: %s", schema.Name, lost) }) {
			rule := policy.Rule{Name: i.names.Next(schema.Name), Match: &match, Except: taken, Level: level}
			if err := (&policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind, Rules: []policy.Rule{rule}}).Validate(); err != nil {
				i.lose("%s: one of its rules, since %s", schema.Name, strings.ReplaceAll(err.Error(), "rules[0].", ""))
				continue
			}
			if level != "control-plane" && namesControlPlane(match) {
				i.lose("%s: any lowering of nodes and the control plane, which the rules except.", schema.Name)
			}
			i.Policy.Rules = append(i.Policy.Rules, rule)
		}
	}
}

func namesControlPlane(match policy.Match) bool {
	return slices.ContainsFunc(slices.Concat(match.Users, match.Groups, match.ServiceAccounts), func(name string) bool {
		return strings.HasPrefix(name, "system:node") || strings.HasPrefix(name, "system:kube-") || strings.HasPrefix(name, "kube-system/")
	})
}
