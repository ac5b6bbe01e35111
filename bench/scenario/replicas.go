package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

const joinTimeout = 30 * time.Second

// onReplicas runs on a route through seawalls that share an etcd of their own.
func (l *lab) onReplicas(ctx context.Context, plan routePlan, run func(route) error) (err error) {
	l.progress.Step(fmt.Sprintf("Starting an etcd and %d replicas of seawall", plan.replicas))
	etcd, err := l.cp.StartReplicaEtcd(ctx)
	if err != nil {
		return err
	}
	defer etcd.Kill()
	var replicas []*controlplane.Seawall
	defer func() {
		for _, replica := range replicas {
			err = errors.Join(err, replica.Stop())
		}
	}()
	for range plan.replicas {
		replica, err := l.startReplica(ctx, etcd, plan)
		if err != nil {
			return err
		}
		replicas = append(replicas, replica)
	}
	for _, replica := range replicas {
		if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, joinTimeout, true, func(ctx context.Context) (bool, error) {
			metrics, err := replica.Metrics(ctx)
			return int(metrics.Sum("seawall_replicas_peers", nil)) == len(replicas)-1, err
		}); err != nil {
			return fmt.Errorf("wait for the replicas to hear each other: %w", err)
		}
	}
	return run(route{Endpoint: replicas[0].Endpoint, name: plan.name, seawall: replicas[0], peers: replicas[1:]})
}

func (l *lab) startReplica(ctx context.Context, etcd *controlplane.ReplicaEtcd, plan routePlan) (*controlplane.Seawall, error) {
	if err := l.grantFor(ctx, plan.seawallFlags); err != nil {
		return nil, err
	}
	return l.cp.StartSeawall(ctx, controlplane.SeawallOptions{Flags: slices.Concat(etcd.SeawallFlags, plan.seawallFlags, l.seawallFlags)})
}

// withReplicas has every plan that goes through seawall use that many.
func withReplicas(plans []routePlan, count int) []routePlan {
	for i := range plans {
		if plans[i].viaSeawall && count > 1 {
			plans[i].replicas, plans[i].name = count, fmt.Sprintf("%s (%d replicas)", plans[i].name, count)
		}
	}
	return plans
}

func (r route) seawalls() []*controlplane.Seawall {
	if r.seawall == nil {
		return nil
	}
	return append([]*controlplane.Seawall{r.seawall}, r.peers...)
}

// connect deals the clients out among the replicas, as a balancer would.
func (r route) connect(ctx context.Context, ids []controlplane.Identity) (load.Fleet, error) {
	endpoints := []controlplane.Endpoint{r.Endpoint}
	for _, peer := range r.peers {
		endpoints = append(endpoints, peer.Endpoint)
	}
	fleet := make(load.Fleet, len(ids))
	for first, endpoint := range endpoints {
		var dealt []controlplane.Identity
		for i := first; i < len(ids); i += len(endpoints) {
			dealt = append(dealt, ids[i])
		}
		clients, err := load.Connect(ctx, endpoint, dealt)
		if err != nil {
			fleet.Close()
			return nil, err
		}
		for i, client := range clients {
			fleet[first+i*len(endpoints)] = client
		}
	}
	return fleet, nil
}
