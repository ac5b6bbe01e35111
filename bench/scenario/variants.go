package scenario

import (
	"context"
	"errors"
	"slices"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const (
	stormNamespace = "telemetry"
	stormWorkload  = "agent"
	allPodsPath    = "/api/v1/pods"
)

// credentials says who a storm's agents are.
type credentials int

const (
	oneAccount credentials = iota
	separateAccounts
	mastersCertificate
)

// A variant is one form of the LIST storm.
type variant struct {
	name         string
	list         load.List
	credentials  credentials
	synchronized bool
	// ownNode has each agent ask only for the pods of its node.
	ownNode bool
}

// listOf returns the request of the agent on a node.
func (v variant) listOf(node string) load.List {
	list := v.list
	if v.ownNode {
		list.Path += "?" + onNode(node)
	}
	return list
}

func onNode(node string) string { return "fieldSelector=spec.nodeName%3D" + node }

func (v variant) subject() string {
	if v.ownNode {
		return "their own node's pods"
	}
	return "all pods"
}

// gzipVariant asks as client-go does by default.
var gzipVariant = variant{name: "gzip", list: load.List{Path: allPodsPath, Gzip: true}}

var variants = []variant{
	{name: "plain", list: load.List{Path: allPodsPath}},
	gzipVariant,
	{name: "protobuf", list: load.List{Path: allPodsPath, Protobuf: true}},
	{name: "rv0", list: load.List{Path: allPodsPath + "?resourceVersion=0"}},
	{name: "streaming", list: load.List{Path: allPodsPath + "?" + load.StreamingQuery, Streaming: true}},
	{name: "accounts", list: load.List{Path: allPodsPath}, credentials: separateAccounts},
	{name: "masters", list: load.List{Path: allPodsPath}, credentials: mastersCertificate},
	{name: "synchronized", list: load.List{Path: allPodsPath}, synchronized: true},
}

// VariantNames returns the values of ListStorm.Variants.
func VariantNames() []string { return namesOf(variants) }

func namesOf(variants []variant) []string {
	names := make([]string, len(variants))
	for i, v := range variants {
		names[i] = v.name
	}
	return names
}

func variantsNamed(variants []variant, names []string) []variant {
	return slices.DeleteFunc(slices.Clone(variants), func(v variant) bool { return !slices.Contains(names, v.name) })
}

// RouteNames returns the values of ListStorm.Routes.
func RouteNames() []string {
	return []string{"direct", "tuned", "one-seat", "seawall", "shared", "mirror"}
}

func (v variant) plans(routes []string) []routePlan {
	byName := map[string][]routePlan{
		"direct":  {stockPlan},
		"seawall": {seawallPlan},
		"shared":  {seawallPlanWith(shareLists)},
		"mirror":  {mirrorPlan},
	}
	// No FlowSchema can match system:masters before the one that exempts it.
	if v.credentials != mastersCertificate {
		byName["tuned"], byName["one-seat"] = tunedPlans, []routePlan{oneSeatPlan}
	}
	var plans []routePlan
	for _, name := range RouteNames() {
		if slices.Contains(routes, name) {
			plans = append(plans, byName[name]...)
		}
	}
	// The last of the tuned plans is the one with one seat.
	return slices.CompactFunc(plans, func(a, b routePlan) bool { return a.name == b.name })
}

// seedAgents creates them all before the first run, so that every variant lists
// the same pods.
func (l *lab) seedAgents(ctx context.Context, chosen []variant, count int) (map[credentials][]controlplane.Identity, error) {
	if err := errors.Join(l.cluster.ReadersNamespace(ctx, stormNamespace), l.cluster.Election(ctx, stormNamespace, stormWorkload)); err != nil {
		return nil, err
	}
	agents := map[credentials][]controlplane.Identity{}
	for _, v := range chosen {
		if agents[v.credentials] != nil {
			continue
		}
		ids, err := l.issueAgents(ctx, v.credentials, count)
		if err != nil {
			return nil, err
		}
		agents[v.credentials] = ids
	}
	return agents, nil
}

func (l *lab) issueAgents(ctx context.Context, kind credentials, count int) ([]controlplane.Identity, error) {
	switch kind {
	case separateAccounts:
		return l.cluster.SeparateAccounts(ctx, stormNamespace, "collector", count)
	case mastersCertificate:
		admin, err := l.cp.User(pki.Subject{User: "telemetry-admin", Groups: []string{"system:masters"}})
		ids := make([]controlplane.Identity, count)
		for i := range ids {
			ids[i] = admin.From(controlplane.SourceAddress(i))
		}
		return ids, err
	default:
		return l.cluster.Workload(ctx, seed.Workload{Namespace: stormNamespace, Name: stormWorkload, Pods: count})
	}
}
