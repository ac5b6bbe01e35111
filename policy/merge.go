package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A merger builds one policy from several, and knows where each part came from.
type merger struct {
	Policy
	document  string // the one being added
	origins   map[string]string
	levelOf   map[string]string // by user
	conflicts []error
}

func merge(documents []Source) (*Policy, error) {
	m := merger{Policy: Policy{APIVersion: APIVersion, Kind: Kind}, origins: map[string]string{}, levelOf: map[string]string{}}
	size := 0
	for _, document := range documents {
		p, err := Decode(document.Text)
		if err != nil {
			return nil, document.nameIn(err)
		}
		expanded, _ := json.Marshal(p) // a policy holds nothing that can fail
		size += len(expanded)
		if size > MaxSize {
			return nil, document.nameIn(fmt.Errorf("written out as one document, %w", errTooLarge))
		}
		m.document = document.Name
		m.add(p)
		if len(m.conflicts) > 0 {
			return nil, errors.Join(m.conflicts[:min(len(m.conflicts), maxProblems)]...)
		}
	}
	return &m.Policy, m.Validate()
}

func (m *merger) add(p *Policy) {
	for _, rule := range p.Rules {
		if origin, taken := m.origins["rule "+rule.Name]; taken {
			m.conflicts = append(m.conflicts, fmt.Errorf("rule %q is in both %s and %s; rename or remove one", rule.Name, origin, m.document))
		}
		m.origins["rule "+rule.Name] = m.document
	}
	m.Rules = append(m.Rules, p.Rules...)
	for _, level := range p.Levels {
		m.addLevel(level)
	}
	setPointer(m, "storms.minClients", &m.Storms.MinClients, p.Storms.MinClients)
	m.setDuration("storms.minCostPerSecond", &m.Storms.MinCostPerSecond, p.Storms.MinCostPerSecond)
	m.setDuration("storms.minReviewCostPerSecond", &m.Storms.MinReviewCostPerSecond, p.Storms.MinReviewCostPerSecond)
	m.setDuration("storms.quietTime", &m.Storms.QuietTime, p.Storms.QuietTime)
	m.setDuration("reviewCache.ttl", &m.ReviewCache.TTL, p.ReviewCache.TTL)
	m.setDuration("reviewCache.staleFor", &m.ReviewCache.StaleFor, p.ReviewCache.StaleFor)
	m.Lockdown.Essentials = append(m.Lockdown.Essentials, p.Lockdown.Essentials...)
	setPointer(m, "lockdown.defaultEssentials", &m.Lockdown.DefaultEssentials, p.Lockdown.DefaultEssentials)
	m.setDuration("lockdown.readmitOver", &m.Lockdown.ReadmitOver, p.Lockdown.ReadmitOver)

	// Each document may have a name of its own, and seawall reads none of them.
	m.Metadata = Metadata{
		Name:        cmp.Or(m.Metadata.Name, p.Metadata.Name),
		Labels:      withMissing(m.Metadata.Labels, p.Metadata.Labels),
		Annotations: withMissing(m.Metadata.Annotations, p.Metadata.Annotations),
	}
}

func (m *merger) addLevel(given Level) {
	i := slices.IndexFunc(m.Levels, func(level Level) bool { return level.Name == given.Name })
	if i < 0 {
		i, m.Levels = len(m.Levels), append(m.Levels, Level{Name: given.Name})
	}
	level := &m.Levels[i]
	setPointer(m, "the share of level "+given.Name, &level.Share, given.Share)
	if given.Route != "" && m.isFirstValue("the route of level "+given.Name, level.Route, given.Route) {
		level.Route = given.Route
	}
	for _, user := range given.Users {
		if m.isFirstValue(fmt.Sprintf("the level of user %q", user), m.levelOf[user], given.Name) {
			m.levelOf[user], level.Users = given.Name, append(level.Users, user)
		}
	}
}

// isFirstValue reports whether a setting is given for the first time. A later value that differs is a conflict.
func (m *merger) isFirstValue(setting, held, given string) bool {
	origin, known := m.origins[setting]
	switch {
	case !known:
		m.origins[setting] = m.document
	case held != given:
		m.conflicts = append(m.conflicts, fmt.Errorf("%s is %s in %s, but %s in %s; keep one", setting, held, origin, given, m.document))
	}
	return !known
}

func (m *merger) setDuration(setting string, held *Duration, given Duration) {
	if given != "" && m.isFirstValue(setting, held.Value().String(), given.Value().String()) {
		*held = given
	}
}

func setPointer[T int | bool](m *merger, setting string, held **T, given *T) {
	if given != nil && m.isFirstValue(setting, fmt.Sprint(*cmp.Or(*held, given)), fmt.Sprint(*given)) {
		*held = given
	}
}

func withMissing(held, given map[string]string) map[string]string {
	if held == nil {
		return maps.Clone(given)
	}
	for key, value := range given {
		held[key] = cmp.Or(held[key], value)
	}
	return held
}
