package exchange

import "seawall.dev/seawall/policy"

// An Explanation marks a request that is only asked about. Stages decide on it as on
// any other, but spend and count nothing, and leave their reasons here.
type Explanation struct {
	// HideCost has it priced as a GET, and AssumeStorm has it taken for part of one.
	HideCost, AssumeStorm bool
	// Candidate, if not nil, stands in for the rules, routes and levels in force. It must be valid.
	Candidate *policy.Policy

	LevelReason, CostReason string
	// MirrorReason says whether the mirror would answer, and why. It is empty if that is off,
	// and for what is no LIST or watch.
	MirrorReason string
	Revision     uint64
	Rules        []RuleMatch
	RefusingRule string
}

// A RuleMatch is a rule that fits an explained request.
type RuleMatch struct {
	Name    string
	Actions []string
	Observe bool
}
