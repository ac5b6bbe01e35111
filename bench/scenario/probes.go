package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"seawall.dev/seawall/bench/load"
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

	controllerNamespace, controllerWorkload = "databases", "database-operator"

	rolloutNamespace = "rollouts"
	deleteInterval   = time.Second
)

// probers are those who, with the kubelets, must not notice a storm.
type probers struct {
	leader, operator controlplane.Identity
	bystanders       []controlplane.Identity
	// controller is an ordinary operator, which has no control-plane identity. Only storms have it.
	controller controlplane.Identity
}

func (l *lab) seedProbers(ctx context.Context) (err error) {
	p := &l.probers
	if p.bystanders, err = l.seedReaders(ctx, bystanderNamespace, "web", bystanderPods); err != nil {
		return err
	}
	if p.operator, err = l.cluster.Operator(ctx, "operator"); err != nil {
		return err
	}
	if p.leader, err = l.cp.User(pki.Subject{User: "system:kube-controller-manager"}); err != nil {
		return err
	}
	if err := l.cp.CreateNamespace(ctx, rolloutNamespace); err != nil {
		return err
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaderLease}}
	_, err = l.cp.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(ctx, lease, metav1.CreateOptions{})
	return err
}

// connectKubelets returns every node's client, and the probe that renews their leases.
func (l *lab) connectKubelets(ctx context.Context, via *route) (load.Fleet, load.Probe, error) {
	kubelets, err := via.connect(ctx, l.cluster.Kubelets...)
	if err != nil {
		return nil, load.Probe{}, err
	}
	heartbeats, err := load.Heartbeats(ctx, kubelets, l.cluster.Nodes[:l.renewing()])
	return kubelets, heartbeats, err
}

// connectProbes prepares probes that can run for the given time in all.
func (s *stage) connectProbes(ctx context.Context, length time.Duration) error {
	l := s.lab
	// Each of a run's two phases may round its number of turns up.
	doomed, err := l.seedDaemonSets(ctx, int(length/deleteInterval)+2)
	if err != nil {
		return err
	}
	var heartbeats load.Probe
	if s.kubelets, heartbeats, err = l.connectKubelets(ctx, s.via); err != nil {
		return err
	}
	others, err := s.via.connect(ctx, append([]controlplane.Identity{l.probers.leader, l.probers.operator}, l.probers.bystanders...)...)
	if err != nil {
		return err
	}
	leader, operator, bystanders := others[0], others[1], others[2:]
	lease, err := leader.HoldLease(ctx, metav1.NamespaceSystem, leaderLease)
	if err != nil {
		return fmt.Errorf("read the leader's lease: %w", err)
	}
	s.probes = []load.Probe{
		heartbeats,
		leaderProbe("Leader leases", lease),
		getProbe("Bystander GETs", bystanders, 500*time.Millisecond, bystanderPodsPath+"/web-0"),
		getProbe("Bystander LISTs", bystanders, 2*time.Second, bystanderPodsPath),
		getProbe("Operator GETs", load.Fleet{operator}, 250*time.Millisecond, "/api/v1/nodes/"+l.cluster.Nodes[0]),
		getProbe("Operator LISTs", load.Fleet{operator}, time.Second, bystanderPodsPath),
		{Name: "Operator DELETEs", Clients: 1, Every: deleteInterval, Send: func(ctx context.Context, _ load.Turn) error {
			return operator.Delete(ctx, "/apis/apps/v1/namespaces/"+rolloutNamespace+"/daemonsets/"+<-doomed)
		}},
	}
	return nil
}

// connectAgents also probes the leases of the ordinary operator and of the first agent.
func (s *stage) connectAgents(ctx context.Context, ids []controlplane.Identity) error {
	clients, err := s.via.connect(ctx, append(slices.Clip(ids), s.lab.probers.controller)...)
	if err != nil {
		return err
	}
	s.agents = clients[:len(ids)]
	return errors.Join(
		s.addLeader(ctx, "An operator's leader leases", clients[len(ids)], controllerNamespace, controllerWorkload),
		s.addLeader(ctx, "The culprit's leader leases", s.agents[0], stormNamespace, stormWorkload))
}

func (s *stage) addLeader(ctx context.Context, probe string, pod *load.Client, namespace, workload string) error {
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
