package policy

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	breakGlass    = "break-glass"
	maxShare      = 1000
	maxMinClients = 100_000
)

// A Level adjusts one priority level.
type Level struct {
	Name string `json:"name"`
	// Share is its weight against the other levels, from 1 to 1,000.
	Share *int `json:"share,omitempty"`
	// Users have this level instead of their usual one. The names are exact.
	Users []string `json:"users,omitempty"`
	// Route names the upstream group of its callers, unless a rule names another.
	Route string `json:"route,omitempty"`
}

// Storms says what counts as one.
type Storms struct {
	// MinClients is how many clients must repeat a shape.
	MinClients *int `json:"minClients,omitempty"`
	// The apiserver time that they must ask for each second, in loads or in reviews.
	MinCostPerSecond       Duration `json:"minCostPerSecond,omitempty"`
	MinReviewCostPerSecond Duration `json:"minReviewCostPerSecond,omitempty"`
	// QuietTime without a request ends a storm.
	QuietTime Duration `json:"quietTime,omitempty"`
}

// ReviewCache says how long a review's answer is reused.
type ReviewCache struct {
	// TTL of "0s" turns the cache off.
	TTL Duration `json:"ttl,omitempty"`
	// StaleFor is how much longer it is reused while every upstream is down.
	StaleFor Duration `json:"staleFor,omitempty"`
}

// Lockdown says what a lockdown spares, and how it ends.
type Lockdown struct {
	// Essentials pass a lockdown.
	Essentials []Match `json:"essentials,omitempty"`
	// DefaultEssentials set to false leaves out the built-in ones.
	DefaultEssentials *bool `json:"defaultEssentials,omitempty"`
	// ReadmitOver is the time over which clients are let in again.
	ReadmitOver Duration `json:"readmitOver,omitempty"`
}

// Or returns the duration, or fallback if it was left out.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if d == "" {
		return fallback
	}
	return d.Value()
}

// CheckRoutes reports every route that names none of the upstream groups.
func (p *Policy) CheckRoutes(groups []string) error {
	var found problems
	check := func(list string, i int, route string) {
		if route != "" {
			found.oneOf(field.NewPath(list).Index(i).Child("route"), route, groups)
		}
	}
	for i, rule := range p.Rules {
		check("rules", i, rule.Route)
	}
	for i, level := range p.Levels {
		check("levels", i, level.Route)
	}
	return joinProblems(found.ErrorList)
}

func (p *problems) settings(policy *Policy) {
	p.levels(field.NewPath("levels"), policy.Levels)

	storms := field.NewPath("storms")
	p.count(storms.Child("minClients"), policy.Storms.MinClients, 2, maxMinClients)
	p.span(storms.Child("minCostPerSecond"), policy.Storms.MinCostPerSecond, "1ms", "1h")
	p.span(storms.Child("minReviewCostPerSecond"), policy.Storms.MinReviewCostPerSecond, "1ms", "1h")
	p.span(storms.Child("quietTime"), policy.Storms.QuietTime, "1s", "10m")

	p.span(field.NewPath("reviewCache", "ttl"), policy.ReviewCache.TTL, "0s", "1h")
	p.span(field.NewPath("reviewCache", "staleFor"), policy.ReviewCache.StaleFor, "0s", "24h")

	p.span(field.NewPath("lockdown", "readmitOver"), policy.Lockdown.ReadmitOver, "0s", "1h")
	p.essentials(field.NewPath("lockdown", "essentials"), policy.Lockdown.Essentials)
}

func (p *problems) levels(list *field.Path, given []Level) {
	named, assigned := map[string]bool{}, map[string]bool{}
	for i, level := range given {
		path := list.Index(i)
		p.oneOf(path.Child("name"), level.Name, slices.Concat([]string{breakGlass}, levels))
		if named[level.Name] {
			p.add(field.Duplicate(path.Child("name"), level.Name))
		}
		named[level.Name] = true
		p.count(path.Child("share"), level.Share, 1, maxShare)
		if level.Route != "" {
			p.name(path.Child("route"), level.Route)
		}
		switch {
		case level.Name == breakGlass && (level.Users != nil || level.Share != nil):
			p.add(field.Forbidden(path, "break-glass takes only a route; its users come from --break-glass-users"))
		case level.Name == "heartbeats" && level.Users != nil:
			p.add(field.Forbidden(path.Child("users"), "list them under control-plane, whose leases are heartbeats"))
		}
		for j, user := range level.Users {
			if user == "" || strings.TrimSpace(user) != user || strings.Contains(user, "*") {
				p.add(field.Invalid(path.Child("users").Index(j), user, "want an exact user name; for a pattern, use a rule with level"))
			} else if assigned[user] {
				p.add(field.Duplicate(path.Child("users").Index(j), user))
			}
			assigned[user] = true
		}
	}
}

func (p *problems) essentials(path *field.Path, matches []Match) {
	if len(matches) >= maxRules {
		p.add(field.TooMany(path, len(matches), maxRules-1)) // the built-in ones take a place
	}
	p.exceptions(path, matches)
	for i, m := range matches {
		if m.Storm != nil || m.Force != nil || m.MinCost != "" {
			p.add(field.Forbidden(path.Index(i), "a lockdown acts before storm, force and minCost are known; remove them"))
		}
	}
}

func (p *problems) count(path *field.Path, value *int, least, most int) {
	if value != nil && (*value < least || *value > most) {
		p.add(field.Invalid(path, *value, validation.InclusiveRangeError(least, most)))
	}
}

func (p *problems) span(path *field.Path, d, least, most Duration) {
	if value, err := time.ParseDuration(string(d)); d != "" && (err != nil || value < least.Value() || value > most.Value()) {
		p.add(field.Invalid(path, string(d), "want "+durationHint+", from "+string(least)+" to "+string(most)))
	}
}
