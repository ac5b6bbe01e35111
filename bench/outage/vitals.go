package outage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"seawall.dev/seawall/test/cluster"
)

// vitals say how the nodes and the leaders fared over some time.
type vitals struct {
	notReady, leaderChanges int
	// These are the longest times between two renewals of one lease.
	nodeGap, leaderGap time.Duration
}

// A monitor follows every lease. Should it miss a renewal, it reports too long a gap.
type monitor struct {
	admin kubernetes.Interface

	mu     sync.Mutex
	since  time.Time
	seen   vitals
	leases map[string]*coordinationv1.Lease
}

func startMonitor(ctx context.Context, admin kubernetes.Interface) (*monitor, error) {
	m := &monitor{admin: admin, since: time.Now(), leases: map[string]*coordinationv1.Lease{}}
	leases := coordinationinformers.NewLeaseInformer(admin, metav1.NamespaceAll, 0, nil)
	_, err := leases.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(lease any) { m.renewed(lease.(*coordinationv1.Lease)) },
		UpdateFunc: func(_, lease any) { m.renewed(lease.(*coordinationv1.Lease)) },
	})
	go leases.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), leases.HasSynced) {
		return nil, ctx.Err()
	}
	return m, err
}

func (m *monitor) renewed(lease *coordinationv1.Lease) {
	if lease.Namespace != corev1.NamespaceNodeLease && !slices.Contains(cluster.Leaders, lease.Name) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.leases[lease.Name]; last != nil {
		m.noteGap(last, lease.Spec.RenewTime.Time)
		if *last.Spec.HolderIdentity != *lease.Spec.HolderIdentity {
			m.seen.leaderChanges++
		}
	}
	m.leases[lease.Name] = lease
}

func (m *monitor) noteGap(last *coordinationv1.Lease, until time.Time) {
	longest := &m.seen.leaderGap
	if last.Namespace == corev1.NamespaceNodeLease {
		longest = &m.seen.nodeGap
	}
	*longest = max(*longest, until.Sub(last.Spec.RenewTime.Time))
}

// take returns the vitals since the last call.
func (m *monitor) take(ctx context.Context) (vitals, error) {
	var nodes *corev1.NodeList
	_, err := persist(ctx, func(ctx context.Context) (err error) {
		nodes, err = m.admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return err
	})
	if err != nil {
		return vitals{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, lease := range m.leases {
		m.noteGap(lease, time.Now()) // one that is never renewed again
	}
	for _, node := range nodes.Items {
		if !cluster.Ready(&node) || slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.LastTransitionTime.After(m.since)
		}) {
			m.seen.notReady++
		}
	}
	seen := m.seen
	m.seen, m.since = vitals{}, time.Now()
	return seen, nil
}

// nodeGrace is how long the controller manager of any supported release waits for a lease.
const nodeGrace = 40 * time.Second

func (v vitals) judge() (err error) {
	if v.notReady > 0 || v.nodeGap > nodeGrace {
		err = fmt.Errorf("%d nodes went NotReady, and one lease was not renewed for %s", v.notReady, v.nodeGap.Round(time.Second))
	}
	if v.leaderChanges > 0 {
		err = errors.Join(err, fmt.Errorf("%d leaders changed", v.leaderChanges))
	}
	return err
}
