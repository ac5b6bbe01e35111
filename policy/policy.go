// Package policy defines seawall's policy format, and matches requests against
// its rules.
//
// A policy is valid as a whole or not at all, and a [Matcher] never changes, so
// one pointer swap replaces a policy for every request at once.
package policy

import (
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// What a policy file says that it is.
const (
	APIVersion = "seawall.dev/v1alpha1"
	Kind       = "Policy"
)

// A Policy is an ordered list of rules, and settings. A setting that is left out
// has the value of its flag, or else its default.
type Policy struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata,omitzero"`
	Rules      []Rule   `json:"rules,omitempty"`

	Levels      []Level     `json:"levels,omitempty"`
	Storms      Storms      `json:"storms,omitzero"`
	ReviewCache ReviewCache `json:"reviewCache,omitzero"`
	Lockdown    Lockdown    `json:"lockdown,omitzero"`
}

// Metadata is for people and their tools. Seawall does not read it.
type Metadata struct {
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// A Rule acts on the requests that fit Match and none of Except. The first
// matching Deny, Level and Route win; every matching Limit applies.
type Rule struct {
	Name   string  `json:"name"`
	Match  *Match  `json:"match,omitempty"`
	Except []Match `json:"except,omitempty"`

	Deny  *Deny  `json:"deny,omitempty"`
	Limit *Limit `json:"limit,omitempty"`
	Level string `json:"level,omitempty"`
	// Route names an upstream group.
	Route string `json:"route,omitempty"`

	// Observe has the rule counted and logged, but not enforced.
	Observe bool `json:"observe,omitempty"`
}

// A Match fits a request that fits every field given, and a list fits if any of
// its entries does. In names, * stands for any text.
type Match struct {
	// The caller must be in any one of these three lists.
	Users           []string `json:"users,omitempty"`
	Groups          []string `json:"groups,omitempty"`
	ServiceAccounts []string `json:"serviceAccounts,omitempty"` // NAMESPACE/NAME

	// Levels are those that callers have before any rule or storm.
	Levels      []string `json:"levels,omitempty"`
	UserAgents  []string `json:"userAgents,omitempty"`
	SourceCIDRs []string `json:"sourceCIDRs,omitempty"`

	// Verbs "list" includes a watch that replays, and "delete" includes
	// "deletecollection".
	Verbs            []string `json:"verbs,omitempty"`
	APIGroups        []string `json:"apiGroups,omitempty"`
	Resources        []string `json:"resources,omitempty"` // RESOURCE or RESOURCE/SUBRESOURCE
	Namespaces       []string `json:"namespaces,omitempty"`
	Names            []string `json:"names,omitempty"`
	NonResourcePaths []string `json:"nonResourcePaths,omitempty"`

	Scope             string   `json:"scope,omitempty"`
	FieldSelectorKeys []string `json:"fieldSelectorKeys,omitempty"`
	LabelSelectorKeys []string `json:"labelSelectorKeys,omitempty"`
	MinCost           Duration `json:"minCost,omitempty"`
	Storm             *bool    `json:"storm,omitempty"`
	// Force fits a delete or an eviction that asks for a grace period of zero.
	Force *bool `json:"force,omitempty"`
}

// A Deny answers 403.
type Deny struct {
	// Message tells the client's owner what to change.
	Message string `json:"message,omitempty"`
}

// A Limit answers 429 once Requests, or Cost, is spent. What is spent comes back
// evenly over Every.
type Limit struct {
	Per      Per      `json:"per"`
	Requests *int     `json:"requests,omitempty"`
	Cost     Duration `json:"cost,omitempty"`
	// Bytes are those that writes store.
	Bytes Size     `json:"bytes,omitempty"`
	Every Duration `json:"every"`
	// Spenders may also spend it through the rate limit service. A rule that is
	// spent only in that way needs no Match.
	Spenders *Callers `json:"spenders,omitempty"`
}

// Callers are those in any one of the lists. In names, * stands for any text.
type Callers struct {
	Users           []string `json:"users,omitempty"`
	Groups          []string `json:"groups,omitempty"`
	ServiceAccounts []string `json:"serviceAccounts,omitempty"` // NAMESPACE/NAME
}

// Match returns the condition that their requests fit.
func (c *Callers) Match() Match {
	return Match{Users: c.Users, Groups: c.Groups, ServiceAccounts: c.ServiceAccounts}
}

// Per says who shares one budget.
type Per string

// The values of Per.
const (
	PerClient   Per = "client"
	PerWorkload Per = "workload"
	PerRule     Per = "rule"
)

// A Size is text such as "100Mi".
type Size string

// A quantity may also have an exponent, which can take minutes to parse.
var sizeForm = regexp.MustCompile(`^[0-9.]{1,9}([kMG]|[KMG]i)?$`)

// Value returns the bytes, or zero if it is empty or invalid.
func (s Size) Value() int64 {
	if !sizeForm.MatchString(string(s)) {
		return 0
	}
	value, _ := resource.ParseQuantity(string(s))
	return value.Value()
}

// A Duration is text such as "500ms" or "10m".
type Duration string

// Value returns the duration, or zero if it is empty or invalid.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d))
	return value
}
