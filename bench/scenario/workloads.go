package scenario

import (
	"context"
	"errors"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const (
	stormNamespace, stormWorkload = "telemetry", "agent"
	monitoringNamespace           = "monitoring"
)

// credentials says who a storm's agents are.
type credentials int

const (
	oneAccount credentials = iota
	separateAccounts
	mastersCertificate
)

// seedStorm creates the probers, the pods, and an agent on each node for each variant.
// It does so before the first run, so that every variant lists the same pods.
func (l *lab) seedStorm(ctx context.Context, chosen ...variant) (err error) {
	if err := l.seedProbers(ctx); err != nil {
		return err
	}
	if l.probers.controller, err = l.seedLeader(ctx, seed.Workload{Namespace: controllerNamespace, Name: controllerWorkload}); err != nil {
		return err
	}
	if err := l.seedPods(ctx); err != nil {
		return err
	}
	err = errors.Join(l.cluster.ReadersNamespace(ctx, stormNamespace), l.cluster.Election(ctx, stormNamespace, stormWorkload))
	l.agents = map[credentials][]controlplane.Identity{}
	for _, v := range chosen {
		if err == nil && l.agents[v.credentials] == nil {
			l.agents[v.credentials], err = l.issueAgents(ctx, v.credentials)
		}
	}
	return err
}

func (l *lab) issueAgents(ctx context.Context, kind credentials) ([]controlplane.Identity, error) {
	switch kind {
	case separateAccounts:
		return l.cluster.SeparateAccounts(ctx, stormNamespace, "collector", l.Nodes)
	case mastersCertificate:
		admin, err := l.cp.User(pki.Subject{User: "telemetry-admin", Groups: []string{"system:masters"}})
		ids := make([]controlplane.Identity, l.Nodes)
		for i := range ids {
			ids[i] = admin.From(controlplane.SourceAddress(i))
		}
		return ids, err
	default:
		return l.cluster.Workload(ctx, seed.Workload{Namespace: stormNamespace, Name: stormWorkload, Pods: l.Nodes})
	}
}

func (l *lab) seedPods(ctx context.Context) error {
	l.step("Seeding %s pods of %d KB", report.Count(l.Pods), seed.PodBytes>>10)
	return l.cluster.Pods(ctx, l.Pods)
}

// seedLeader returns the token of a workload's one pod, which has a lease of the same name.
func (l *lab) seedLeader(ctx context.Context, w seed.Workload) (controlplane.Identity, error) {
	w.Pods = 1
	tokens, err := l.cluster.Workload(ctx, w)
	if err != nil {
		return controlplane.Identity{}, err
	}
	return tokens[0], l.cluster.Election(ctx, w.Namespace, w.Name)
}

// seedReaders returns the pods of a workload that may read everything.
func (l *lab) seedReaders(ctx context.Context, namespace, name string, pods int) ([]controlplane.Identity, error) {
	if err := l.cluster.ReadersNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	return l.cluster.Workload(ctx, seed.Workload{Namespace: namespace, Name: name, Pods: pods})
}

// seedScraper returns the tokens of pods that may read the metrics of all nodes.
func (l *lab) seedScraper(ctx context.Context, pods int) ([]controlplane.Identity, error) {
	return l.cluster.Workload(ctx, seed.Workload{
		Namespace: monitoringNamespace, Name: "scraper", Pods: pods, Grant: &seed.Grant{Verb: "get", Resource: "nodes/metrics"},
	})
}
