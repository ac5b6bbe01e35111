package policy

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxRules       = 2048
	maxMessageSize = 1024
	maxRequests    = 1_000_000_000
	maxDuration    = 30 * 24 * time.Hour
	durationHint   = "a time with its unit, such as 500ms, 30s or 10m"
)

var (
	// Break-glass is not among them: no rule reaches it or grants it.
	levels = []string{"heartbeats", "control-plane", "people", "workloads", "lowest"}
	scopes = []string{"cluster", "namespace", "node", "object"}
	pers   = []string{string(PerClient), string(PerWorkload), string(PerRule)}
	verbs  = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "*"}
	// Outside the resource APIs, the verb is the HTTP method.
	methods = []string{"get", "head", "post", "put", "patch", "delete", "options", "*"}
)

// problems collects everything that is wrong, so that one run shows it all.
type problems struct{ field.ErrorList }

func (p *problems) add(problem *field.Error) { p.ErrorList = append(p.ErrorList, problem) }

func (p *problems) oneOf(path *field.Path, value string, choices []string) {
	if !slices.Contains(choices, value) {
		p.add(field.Invalid(path, value, suggest(value, choices)))
	}
}

func (p *problems) duration(path *field.Path, d Duration) {
	if value := d.Value(); value < time.Microsecond || value > maxDuration {
		p.add(field.Invalid(path, string(d), "want "+durationHint+", above zero and up to 720h"))
	}
}

func (p *problems) name(path *field.Path, name string) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		p.add(field.Invalid(path, name, "want up to 63 lower-case letters, digits and dashes"))
	}
}

// exceptions checks a list of matches that spare requests.
func (p *problems) exceptions(path *field.Path, matches []Match) {
	if matches != nil && len(matches) == 0 {
		p.add(field.Required(path, "the list is empty; remove it"))
	}
	for i := range matches {
		if reflect.ValueOf(matches[i]).IsZero() {
			p.add(field.Required(path.Index(i), "an empty entry would spare every request; remove it"))
		}
		p.match(path.Index(i), &matches[i])
	}
}

// Validate reports every field that is wrong, with its likely fix.
func (p *Policy) Validate() error {
	var found problems
	found.oneOf(field.NewPath("apiVersion"), p.APIVersion, []string{APIVersion})
	found.oneOf(field.NewPath("kind"), p.Kind, []string{Kind})
	rules := field.NewPath("rules")
	if len(p.Rules) > maxRules {
		found.add(field.TooMany(rules, len(p.Rules), maxRules))
	}
	names := map[string]bool{}
	for i, rule := range p.Rules {
		if names[rule.Name] {
			found.add(field.Duplicate(rules.Index(i).Child("name"), rule.Name))
		}
		names[rule.Name] = true
		found.rule(rules.Index(i), &rule)
	}
	found.settings(p)
	return joinProblems(found.ErrorList)
}

func (p *problems) rule(path *field.Path, rule *Rule) {
	p.name(path.Child("name"), rule.Name)
	if rule.Match != nil {
		p.match(path.Child("match"), rule.Match)
	} else if rule.Limit == nil || rule.Limit.Spenders == nil || rule.Level != "" || rule.Route != "" || rule.Except != nil {
		p.add(field.Required(path.Child("match"), "to match every request, write match: {}"))
	}
	p.exceptions(path.Child("except"), rule.Except)
	switch acts := rule.Limit != nil || rule.Level != "" || rule.Route != ""; {
	case rule.Deny == nil && !acts:
		p.add(field.Required(path, "add deny, limit, level or route"))
	case rule.Deny != nil && acts:
		p.add(field.Forbidden(path.Child("deny"), "a denied request has no limit, level or route; use two rules"))
	case rule.Deny != nil && len(rule.Deny.Message) > maxMessageSize:
		p.add(field.TooLong(path.Child("deny", "message"), "", maxMessageSize))
	}
	if rule.Level != "" {
		p.oneOf(path.Child("level"), rule.Level, levels)
	}
	if rule.Route != "" {
		p.name(path.Child("route"), rule.Route)
	}
	if rule.Limit != nil {
		p.limit(path.Child("limit"), rule.Limit)
	}
}

func (p *problems) limit(path *field.Path, limit *Limit) {
	p.oneOf(path.Child("per"), string(limit.Per), pers)
	p.duration(path.Child("every"), limit.Every)
	if limit.Spenders != nil {
		if reflect.ValueOf(*limit.Spenders).IsZero() {
			p.add(field.Required(path.Child("spenders"), "list users, groups or serviceAccounts"))
		}
		p.match(path.Child("spenders"), new(limit.Spenders.Match()))
	}
	switch {
	case limit.Bytes != "" && limit.Requests == nil && limit.Cost == "":
		if limit.Bytes.Value() == 0 {
			p.add(field.Invalid(path.Child("bytes"), limit.Bytes, "want a size above zero, such as 500Ki, 100Mi or 1Gi"))
		}
	case limit.Bytes != "" || (limit.Requests == nil) == (limit.Cost == ""):
		p.add(field.Required(path, "give either requests or cost or bytes"))
	case limit.Requests == nil:
		p.duration(path.Child("cost"), limit.Cost)
	case *limit.Requests < 0 || *limit.Requests > maxRequests:
		p.add(field.Invalid(path.Child("requests"), *limit.Requests, "want 0 to 1000000000"))
	}
}

func (p *problems) match(path *field.Path, m *Match) {
	knownVerbs := verbs
	if m.NonResourcePaths != nil {
		knownVerbs = methods
		if m.describesResources() {
			p.add(field.Forbidden(path.Child("nonResourcePaths"), "no request is for both a path and a resource; use two rules"))
		}
	}
	for _, list := range []struct {
		name    string
		values  []string
		problem func(string) string
	}{
		{"users", m.Users, notEmpty},
		{"groups", m.Groups, notEmpty},
		{"serviceAccounts", m.ServiceAccounts, serviceAccountProblem},
		{"levels", m.Levels, among(levels)},
		{"userAgents", m.UserAgents, func(string) string { return "" }},
		{"sourceCIDRs", m.SourceCIDRs, cidrProblem},
		{"verbs", m.Verbs, among(knownVerbs)},
		{"apiGroups", m.APIGroups, apiGroupProblem},
		{"resources", m.Resources, resourceProblem},
		{"namespaces", m.Namespaces, notEmpty},
		{"names", m.Names, notEmpty},
		{"nonResourcePaths", m.NonResourcePaths, pathProblem},
		{"fieldSelectorKeys", m.FieldSelectorKeys, selectorKeyProblem},
		{"labelSelectorKeys", m.LabelSelectorKeys, selectorKeyProblem},
	} {
		if list.values != nil && len(list.values) == 0 {
			p.add(field.Required(path.Child(list.name), "the list is empty; to match any, remove it"))
		}
		for i, value := range list.values {
			problem := list.problem(value)
			if strings.TrimSpace(value) != value {
				problem = "remove the space around it"
			}
			if problem != "" {
				p.add(field.Invalid(path.Child(list.name).Index(i), value, problem))
			}
		}
	}
	if m.Scope != "" {
		p.oneOf(path.Child("scope"), m.Scope, scopes)
	}
	if m.MinCost != "" {
		p.duration(path.Child("minCost"), m.MinCost)
	}
}

func (m *Match) describesResources() bool {
	return m.APIGroups != nil || m.Resources != nil || m.Namespaces != nil || m.Names != nil || m.Scope != ""
}

func unless(fine bool, problem string) string {
	if fine {
		return ""
	}
	return problem
}

func among(choices []string) func(string) string {
	return func(value string) string { return unless(slices.Contains(choices, value), suggest(value, choices)) }
}

func notEmpty(value string) string { return unless(value != "", "it is empty") }

func serviceAccountProblem(value string) string {
	namespace, name, _ := strings.Cut(value, "/")
	return unless(namespace != "" && name != "" && !strings.ContainsAny(namespace+name, "/:"), `want NAMESPACE/NAME, as in "telemetry/*"`)
}

func cidrProblem(value string) string {
	cidr, err := netip.ParsePrefix(value)
	return unless(err == nil && !cidr.Addr().Is4In6(), "want an address and a prefix length, as in 192.0.2.0/24 or 192.0.2.7/32")
}

func apiGroupProblem(value string) string {
	return unless(value != "core" && value != "v1" && !strings.Contains(value, "/"), `want a group without its version, as in apps; the core group is ""`)
}

func resourceProblem(value string) string {
	return unless(value != "" && value == strings.Trim(value, "/") && strings.Count(value, "/") <= 1 && !strings.Contains(value, ".") && !strings.ContainsFunc(value, unicode.IsUpper),
		"want the lower-case plural, as in pods or pods/exec; the group goes in apiGroups")
}

func pathProblem(value string) string {
	return unless(strings.HasPrefix(value, "/") || value == "*", "want a path, as in /metrics")
}

func selectorKeyProblem(value string) string {
	return unless(value != "" && !strings.ContainsAny(value, "=!, "), "want only the key, as in spec.nodeName")
}
