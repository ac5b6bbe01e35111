package controlplane

import (
	"cmp"
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tokenSeconds outlasts any test or benchmark.
const tokenSeconds = 24 * 60 * 60

// CreateNamespace also creates the default service account, which a controller
// would add and without which pods are refused.
func (cp *ControlPlane) CreateNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := cp.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	return cp.CreateServiceAccount(ctx, name, "default")
}

// CreateServiceAccount creates an account with no permissions.
func (cp *ControlPlane) CreateServiceAccount(ctx context.Context, namespace, name string) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := cp.Client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{})
	return err
}

// A Node describes a node to create.
type Node struct {
	Name string
	// KubeletPort is where on 127.0.0.1 the apiservers send logs, exec and
	// port-forward requests. Without it the node has no address.
	KubeletPort int32
}

// CreateNode creates a ready node.
func (cp *ControlPlane) CreateNode(ctx context.Context, n Node) (*corev1.Node, error) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if n.KubeletPort != 0 {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = n.KubeletPort
	}
	return cp.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
}

// A Pod describes a pod to create. Its one container is called "main".
type Pod struct {
	Namespace, Name string
	ServiceAccount  string // "default" if empty
	Node            string // unscheduled if empty
}

// CreatePod creates a pod, which stays Pending until its status is updated.
func (cp *ControlPlane) CreatePod(ctx context.Context, p Pod) (*corev1.Pod, error) {
	return cp.Client.CoreV1().Pods(p.Namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name},
		Spec: corev1.PodSpec{
			ServiceAccountName: cmp.Or(p.ServiceAccount, "default"),
			NodeName:           p.Node,
			Containers:         []corev1.Container{{Name: "main", Image: "pause"}},
			// No kubelet would confirm a graceful deletion.
			TerminationGracePeriodSeconds: new(int64(0)),
		},
	}, metav1.CreateOptions{})
}

// ServiceAccountToken returns a token that is bound to no pod.
func (cp *ControlPlane) ServiceAccountToken(ctx context.Context, namespace, name string) (Identity, error) {
	return cp.requestToken(ctx, namespace, name, nil)
}

// PodToken returns the token that a kubelet would mount into pod.
func (cp *ControlPlane) PodToken(ctx context.Context, pod *corev1.Pod) (Identity, error) {
	bound := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	return cp.requestToken(ctx, pod.Namespace, pod.Spec.ServiceAccountName, bound)
}

func (cp *ControlPlane) requestToken(ctx context.Context, namespace, account string, bound *authenticationv1.BoundObjectReference) (Identity, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound, ExpirationSeconds: new(int64(tokenSeconds))},
	}
	issued, err := cp.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return Identity{}, fmt.Errorf("request a token for %s/%s: %w", namespace, account, err)
	}
	return Identity{Token: issued.Status.Token}, nil
}
