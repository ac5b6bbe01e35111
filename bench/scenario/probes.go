package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const (
	bystanderNamespace = "shop"
	bystanderPods      = 5
	bystanderPodsPath  = "/api/v1/namespaces/" + bystanderNamespace + "/pods"

	leaderLease = "kube-controller-manager"
	// leaderInterval is the default retry period of leader election.
	leaderInterval = 2 * time.Second

	rolloutNamespace = "rollouts"
	deleteInterval   = time.Second
)

// probers are those who, with the kubelets, must not notice a storm.
type probers struct {
	leader, operator controlplane.Identity
	bystanders       []controlplane.Identity
}

func (l *lab) seedProbers(ctx context.Context) (p probers, err error) {
	if err := l.cluster.ReadersNamespace(ctx, bystanderNamespace); err != nil {
		return p, err
	}
	if p.bystanders, err = l.cluster.Workload(ctx, seed.Workload{Namespace: bystanderNamespace, Name: "web", Pods: bystanderPods}); err != nil {
		return p, err
	}
	if p.operator, err = l.cluster.Operator(ctx, "operator"); err != nil {
		return p, err
	}
	if p.leader, err = l.cp.User(pki.Subject{User: "system:kube-controller-manager"}); err != nil {
		return p, err
	}
	if err := l.cp.CreateNamespace(ctx, rolloutNamespace); err != nil {
		return p, err
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaderLease}}
	_, err = l.cp.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(ctx, lease, metav1.CreateOptions{})
	return p, err
}

// A probeSet is the probers, connected by one route.
type probeSet struct {
	// probes begins with the node leases.
	probes []load.Probe
	// leaders counts the last probes, which renew the leases of workloads' leaders.
	leaders          int
	kubelets, others load.Fleet
}

func (s *probeSet) close() {
	s.kubelets.Close()
	s.others.Close()
}

// connectProbes prepares probes that can run for the given time in all.
func (l *lab) connectProbes(ctx context.Context, via route, who probers, length time.Duration) (_ *probeSet, err error) {
	// Each of a run's two phases may round its number of turns up.
	doomed, err := l.seedDaemonSets(ctx, int(length/deleteInterval)+2)
	if err != nil {
		return nil, err
	}
	kubelets, heartbeats, err := l.connectKubelets(ctx, via)
	if err != nil {
		return nil, err
	}
	set := &probeSet{kubelets: kubelets}
	defer func() {
		if err != nil {
			set.close()
		}
	}()
	ids := slices.Concat([]controlplane.Identity{who.leader, who.operator}, who.bystanders)
	if set.others, err = via.connect(ctx, ids); err != nil {
		return nil, err
	}
	leader, operator, bystanders := set.others[0], set.others[1], set.others[2:]
	lease, err := leader.HoldLease(ctx, metav1.NamespaceSystem, leaderLease)
	if err != nil {
		return nil, fmt.Errorf("read the leader's lease: %w", err)
	}
	set.probes = []load.Probe{
		heartbeats.Probe(),
		leaderProbe("Leader leases", lease),
		getProbe("Bystander GETs", bystanders, 500*time.Millisecond, bystanderPodsPath+"/web-0"),
		getProbe("Bystander LISTs", bystanders, 2*time.Second, bystanderPodsPath),
		getProbe("Operator GETs", load.Fleet{operator}, 250*time.Millisecond, "/api/v1/nodes/"+l.cluster.Nodes[0]),
		getProbe("Operator LISTs", load.Fleet{operator}, time.Second, bystanderPodsPath),
		{Name: "Operator DELETEs", Clients: 1, Every: deleteInterval, Send: func(ctx context.Context, _ load.Turn) error {
			return operator.Delete(ctx, "/apis/apps/v1/namespaces/"+rolloutNamespace+"/daemonsets/"+<-doomed)
		}},
	}
	return set, nil
}

func getProbe(name string, clients load.Fleet, every time.Duration, path string) load.Probe {
	get := func(ctx context.Context, turn load.Turn) error { return clients[turn.Client].Get(ctx, path) }
	return load.Probe{Name: name, Clients: len(clients), Every: every, Send: get}
}

// seedDaemonSets returns the names of new DaemonSets for the operator to delete.
func (l *lab) seedDaemonSets(ctx context.Context, count int) (<-chan string, error) {
	labels := map[string]string{"app": "rollout"}
	names := make(chan string, count)
	defer close(names)
	return names, load.ForEach(ctx, count, func(ctx context.Context, _ int) error {
		created, err := l.cp.Client.AppsV1().DaemonSets(rolloutNamespace).Create(ctx, &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "rollout-"},
			Spec: appsv1.DaemonSetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{
					ObjectMeta: metav1.ObjectMeta{Labels: labels},
					Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
				},
			},
		}, metav1.CreateOptions{})
		if err == nil {
			names <- created.Name
		}
		return err
	})
}
