package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	controllerNamespace = "databases"
	controllerWorkload  = "database-operator"
)

// stormProbers add an ordinary operator, which has no control-plane identity.
type stormProbers struct {
	probers
	controller controlplane.Identity
}

func (l *lab) seedStormProbers(ctx context.Context) (p stormProbers, err error) {
	if p.probers, err = l.seedProbers(ctx); err != nil {
		return p, err
	}
	p.controller, err = l.seedLeader(ctx, seed.Workload{Namespace: controllerNamespace, Name: controllerWorkload})
	return p, err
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

// connectStorm is connectProbes with the leases of the operator and of the storm's
// first agent. Closing the probes closes the agents too.
func (l *lab) connectStorm(ctx context.Context, via route, who stormProbers, ids []controlplane.Identity, length time.Duration) (_ *probeSet, agents load.Fleet, err error) {
	set, err := l.connectProbes(ctx, via, who.probers, length)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			set.close()
		}
	}()
	clients, err := via.connect(ctx, slices.Concat(ids, []controlplane.Identity{who.controller}))
	if err != nil {
		return nil, nil, err
	}
	set.others = append(set.others, clients...)
	agents, controller := clients[:len(ids)], clients[len(ids)]
	if err := set.addLeader(ctx, "An operator's leader leases", controller, controllerNamespace, controllerWorkload); err != nil {
		return nil, nil, err
	}
	return set, agents, set.addLeader(ctx, "The culprit's leader leases", agents[0], stormNamespace, stormWorkload)
}

func (s *probeSet) addLeader(ctx context.Context, probe string, pod *load.Client, namespace, workload string) error {
	lease, err := pod.Lead(ctx, namespace, workload, fmt.Sprintf("%s-0_%s", workload, uuid.NewUUID()))
	if err != nil {
		return fmt.Errorf("read the lease of %s/%s: %w", namespace, workload, err)
	}
	s.probes = append(s.probes, leaderProbe(probe, lease))
	s.leaders++
	return nil
}

func leaderProbe(name string, lease *load.Lease) load.Probe {
	renew := func(ctx context.Context, _ load.Turn) error { return lease.Renew(ctx) }
	return load.Probe{Name: name, Clients: 1, Every: leaderInterval, Send: renew}
}

// late counts the renewals that failed, or were not done when the next was due.
func (r probeResult) late() (count int) {
	for _, sample := range r.samples {
		if sample.Failed || sample.Latency > leaderInterval {
			count++
		}
	}
	return count
}
