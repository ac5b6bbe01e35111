package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

const (
	// calmCores leaves room for the scrapes that measure it.
	calmCores    = 0.3
	calmInterval = time.Second
)

// A route is one way to the apiserver. Its Endpoint is the first seawall's, if it has one.
type route struct {
	controlplane.Endpoint
	name     string
	seawalls []*controlplane.Seawall
	// clients are closed with the route.
	clients load.Fleet
}

// onRoute sets a route up for one run, on a calm apiserver, and then takes it down.
func onRoute[Result any](ctx context.Context, l *lab, plan routePlan, run func(*route) (Result, error)) (result Result, err error) {
	if plan.restart {
		l.cp.APIServers[0].Kill()
		if err := l.cp.APIServers[0].Start(ctx); err != nil {
			return result, err
		}
	}
	if err := l.waitUntilCalm(ctx); err != nil {
		return result, err
	}
	if plan.tuning != nil {
		if err := l.tuneAPF(ctx, *plan.tuning); err != nil {
			return result, err
		}
		defer func() { err = errors.Join(err, l.restoreAPF(ctx)) }()
	}
	var etcdFlags []string
	if plan.seawalls > 1 {
		etcd, err := l.cp.StartReplicaEtcd(ctx)
		if err != nil {
			return result, err
		}
		defer etcd.Kill()
		etcdFlags = etcd.SeawallFlags
	}
	via := &route{Endpoint: l.cp.Direct(), name: plan.name}
	defer func() { err = errors.Join(err, via.close()) }()
	for range plan.seawalls {
		seawall, err := l.startSeawall(ctx, plan, etcdFlags)
		if err != nil {
			return result, err
		}
		via.seawalls = append(via.seawalls, seawall)
		via.Endpoint = via.seawalls[0].Endpoint
	}
	if plan.seawalls > 1 {
		if err := via.awaitPeers(ctx); err != nil {
			return result, err
		}
	}
	return run(via)
}

func (l *lab) startSeawall(ctx context.Context, plan routePlan, etcdFlags []string) (*controlplane.Seawall, error) {
	if !l.mirrorGranted && slices.Contains(plan.seawallFlags, mirrorAuto) {
		l.mirrorGranted = true
		if err := errors.Join(l.cp.GrantMirror(ctx), l.cp.GrantOwners(ctx)); err != nil {
			return nil, err
		}
	}
	flags := slices.Concat(plan.seawallFlags, l.SeawallFlags)
	l.Progress.Step(strings.Join(append([]string{"Starting seawall"}, flags...), " "))
	return l.cp.StartSeawall(ctx, controlplane.SeawallOptions{Flags: slices.Concat(etcdFlags, flags), Program: plan.program})
}

func (r *route) awaitPeers(ctx context.Context) error {
	return await(ctx, func() error {
		for _, replica := range r.seawalls {
			if metrics, err := replica.Metrics(ctx); err != nil || int(metrics.Sum("seawall_replicas_peers", nil)) != len(r.seawalls)-1 {
				return errors.Join(errors.New("the replicas do not hear each other"), err)
			}
		}
		return nil
	})
}

// connect deals the clients out among the replicas, as a balancer would.
func (r *route) connect(ctx context.Context, ids ...controlplane.Identity) (load.Fleet, error) {
	configs := make([]*rest.Config, len(ids))
	for i, id := range ids {
		to := r.Endpoint
		if len(r.seawalls) > 1 {
			to = r.seawalls[i%len(r.seawalls)].Endpoint
		}
		configs[i] = to.Config(id)
	}
	fleet, err := load.ConnectWith(ctx, configs)
	r.clients = append(r.clients, fleet...)
	return fleet, err
}

func (r *route) close() (err error) {
	r.clients.Close()
	for _, seawall := range r.seawalls {
		err = errors.Join(err, seawall.Stop())
	}
	return err
}

// waitUntilCalm keeps one run's backlog out of the next run's figures.
func (l *lab) waitUntilCalm(ctx context.Context) error {
	if l.Hasty {
		return nil
	}
	deadline := time.Now().Add(longestWait)
	for attempt := 0; time.Now().Before(deadline); attempt++ {
		used, err := l.usageDuring(ctx, nil, func() { pause(ctx, calmInterval) })
		if err != nil || used.apiserverCPU.Seconds() < calmCores*calmInterval.Seconds() {
			return err
		}
		if attempt == 1 {
			l.Progress.Step("Waiting for the apiserver to calm down")
		}
	}
	return fmt.Errorf("the apiserver still uses over %.1f cores after %s without load", calmCores, longestWait)
}
