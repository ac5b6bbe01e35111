package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/bench/load"
)

const (
	account   = "agent"
	leaseName = "probe"
	// With paddingBytes, a pod has about 4 KB as JSON.
	paddingBytes = 2300
	tokenSeconds = 60 * 60
	// cleanUpTimeout leaves a fallen apiserver time to get up.
	cleanUpTimeout = 10 * time.Minute
	podsTimeout    = 2 * time.Minute
)

// fixtures are the objects of one storm. The namespace and the cluster-scoped ones
// share a name.
type fixtures struct {
	client kubernetes.Interface
	name   string
	undo   []func(context.Context) error
	// hasPods says that some may exist.
	hasPods bool
}

type collection[Object metav1.Object] interface {
	Create(context.Context, Object, metav1.CreateOptions) (Object, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// add also remembers an object whose creation got no answer, since it may exist.
func add[Object metav1.Object](ctx context.Context, f *fixtures, in collection[Object], object Object) (Object, error) {
	if ctx.Err() != nil {
		return object, context.Cause(ctx)
	}
	sending, cancel := awaited(ctx)
	defer cancel()
	created, err := in.Create(sending, object, metav1.CreateOptions{})
	if !refused(err) {
		f.undo = append(f.undo, func(ctx context.Context) error { return in.Delete(ctx, object.GetName(), metav1.DeleteOptions{}) })
	}
	return created, err
}

// awaited outlasts an interrupt, or an object could arrive after the clean-up.
func awaited(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}

func refused(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// create returns a token for each agent.
func (f *fixtures) create(ctx context.Context, agents, fillers int) ([]string, error) {
	core, rbac := f.client.CoreV1(), f.client.RbacV1()
	// An address that is wrong must not lead to a long clean-up.
	if err := f.client.Discovery().RESTClient().Get().AbsPath("/version").Timeout(2 * load.Timeout).Do(ctx).Error(); err != nil {
		return nil, err
	}
	namespace, err := add(ctx, f, core.Namespaces(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.name}})
	if err != nil {
		return nil, err
	}
	// Should this process be killed, deleting the namespace removes these too.
	owned := metav1.ObjectMeta{Name: f.name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: f.name, UID: namespace.UID}}}
	if _, err := add(ctx, f, core.ServiceAccounts(f.name), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}); err != nil {
		return nil, err
	}
	if _, err := add(ctx, f, f.client.CoordinationV1().Leases(f.name), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName}}); err != nil {
		return nil, err
	}
	if _, err := add(ctx, f, rbac.ClusterRoles(), &rbacv1.ClusterRole{
		ObjectMeta: owned, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}},
	}); err != nil {
		return nil, err
	}
	if _, err := add(ctx, f, rbac.ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: owned,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: f.name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: f.name, Name: account}},
	}); err != nil {
		return nil, err
	}
	return f.createPods(ctx, agents, fillers)
}

func (f *fixtures) createPods(ctx context.Context, agents, fillers int) ([]string, error) {
	core, tokens := f.client.CoreV1(), make([]string, agents)
	f.hasPods = true
	return tokens, load.ForEach(ctx, agents+fillers, func(ctx context.Context, i int) error {
		sending, cancel := awaited(ctx)
		defer cancel()
		pod, err := core.Pods(f.name).Create(sending, gatedPod(i), metav1.CreateOptions{})
		if err != nil || i >= agents {
			return err
		}
		issued, err := core.ServiceAccounts(f.name).CreateToken(ctx, account, &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
			ExpirationSeconds: new(int64(tokenSeconds)),
		}}, metav1.CreateOptions{})
		if err == nil {
			tokens[i] = issued.Status.Token
		}
		return err
	})
}

// gatedPod is one that schedulers and autoscalers leave alone, and that the
// restricted Pod Security Standard admits.
func gatedPod(i int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), Annotations: map[string]string{"seawall.dev/padding": strings.Repeat("x", paddingBytes)}},
		Spec: corev1.PodSpec{
			SchedulingGates:              []corev1.PodSchedulingGate{{Name: "seawall.dev/never"}},
			ServiceAccountName:           account,
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{Name: "main", Image: "pause", SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			}}},
		},
	}
}

func (f *fixtures) remove(ctx context.Context) (left error) {
	if f.hasPods {
		// Pods that this leaves go with their namespace.
		ctx, cancel := context.WithTimeout(ctx, podsTimeout)
		defer cancel()
		_ = untilVerdict(ctx, func(ctx context.Context) error {
			return f.client.CoreV1().Pods(f.name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		})
	}
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	for _, undo := range slices.Backward(f.undo) {
		left = errors.Join(left, untilVerdict(ctx, undo))
	}
	return left
}

func untilVerdict(ctx context.Context, remove func(context.Context) error) (last error) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		last = remove(ctx)
		if apierrors.IsNotFound(last) {
			last = nil
		}
		return last == nil || refused(last), nil
	})
	return last
}
