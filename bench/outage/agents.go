package outage

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

const (
	agentLabel, listAnnotation, everyAnnotation = "seawall.dev/agent", "seawall.dev/list", "seawall.dev/every"

	// These two bound the load, whatever the annotations say.
	shortestPeriod, mostAgents = 250 * time.Millisecond, 1000
	listTimeout                = time.Minute
)

// agents stand in for the containers of the pods that have agentLabel.
type agents struct {
	admin kubernetes.Interface
	at    controlplane.Endpoint

	served, mirrored, failed atomic.Int64

	mu      sync.Mutex
	running map[types.UID]context.CancelFunc
}

func newAgents(admin kubernetes.Interface, at controlplane.Endpoint) *agents {
	return &agents{admin: admin, at: at, running: map[types.UID]context.CancelFunc{}}
}

// run follows the pods until ctx ends.
func (a *agents) run(ctx context.Context) {
	pods := coreinformers.NewFilteredPodInformer(a.admin, metav1.NamespaceAll, 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = agentLabel })
	go pods.RunWithContext(ctx)
	wait.UntilWithContext(ctx, func(context.Context) { a.match(ctx, pods.GetStore()) }, pollInterval)
}

func (a *agents) match(ctx context.Context, pods cache.Store) {
	a.mu.Lock()
	defer a.mu.Unlock()
	wanted := map[types.UID]bool{}
	for _, stored := range pods.List() {
		pod := stored.(*corev1.Pod)
		wanted[pod.UID] = pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
		if wanted[pod.UID] && a.running[pod.UID] == nil && len(a.running) < mostAgents {
			var life context.Context
			life, a.running[pod.UID] = context.WithCancel(ctx)
			go a.live(life, pod)
		}
	}
	for uid, stop := range a.running {
		if !wanted[uid] {
			stop()
			delete(a.running, uid)
		}
	}
}

func (a *agents) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.running)
}

func (a *agents) live(ctx context.Context, pod *corev1.Pod) {
	var fleet load.Fleet
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		issued, err := a.admin.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{
				BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
				ExpirationSeconds: new(int64(24 * 60 * 60)),
			},
		}, metav1.CreateOptions{})
		if err == nil {
			fleet, err = load.NewFleet(a.at, []controlplane.Identity{{Token: issued.Status.Token}})
		}
		return err == nil, nil
	}) // it fails only once the pod has gone
	defer fleet.Close()
	period, _ := time.ParseDuration(pod.Annotations[everyAnnotation]) // a bad one is the shortest
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		attempt, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		switch got, err := fleet[0].List(attempt, load.List{Path: pod.Annotations[listAnnotation], Gzip: true}); {
		case ctx.Err() != nil:
		case err != nil:
			a.failed.Add(1)
		case got.Mirrored:
			a.mirrored.Add(1)
			fallthrough
		default:
			a.served.Add(1)
		}
	}, max(period, shortestPeriod))
}
