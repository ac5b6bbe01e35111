package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

var (
	anonymous = controlplane.Identity{}
	sam       = controlplane.Identity{Token: staticToken.Token}

	lastName atomic.Int64
)

// unique keeps tests, and repeats of one, from sharing an object.
func unique(prefix string) string { return fmt.Sprintf("%s-%d", prefix, lastName.Add(1)) }

func newUser(t *testing.T, cp *controlplane.ControlPlane, name string, groups ...string) controlplane.Identity {
	t.Helper()
	return issue(t, cp.ClientCA, pki.Subject{User: name, Groups: groups})
}

func newKubelet(t *testing.T, cp *controlplane.ControlPlane, node string) controlplane.Identity {
	t.Helper()
	id, err := cp.Kubelet(node)
	check(t, err)
	return id
}

func issue(t *testing.T, ca *pki.CA, subject pki.Subject) controlplane.Identity {
	t.Helper()
	cert, err := ca.IssueClient(subject)
	check(t, err)
	return controlplane.Identity{Cert: cert}
}

func newCA(t *testing.T) *pki.CA {
	t.Helper()
	ca, err := pki.NewCA(unique("ca"))
	check(t, err)
	return ca
}

func withToken(id controlplane.Identity, token string) controlplane.Identity {
	id.Token = token
	return id
}

func newNamespace(t *testing.T, cp *controlplane.ControlPlane) string {
	t.Helper()
	name := unique("test")
	check(t, cp.CreateNamespace(t.Context(), name))
	return name
}

// An account is the default service account of a namespace of its own.
type account struct {
	cp              *controlplane.ControlPlane
	namespace, user string
}

func newAccount(t *testing.T, cp *controlplane.ControlPlane) account {
	t.Helper()
	namespace := newNamespace(t, cp)
	return account{cp: cp, namespace: namespace, user: "system:serviceaccount:" + namespace + ":default"}
}

// newToken returns a different token each time.
func (a account) newToken(t *testing.T) controlplane.Identity {
	t.Helper()
	id, err := a.cp.ServiceAccountToken(t.Context(), a.namespace, "default")
	check(t, err)
	return id
}

// newPodToken creates a pod and returns its token.
func (a account) newPodToken(t *testing.T) controlplane.Identity {
	t.Helper()
	pod, err := a.cp.CreatePod(t.Context(), controlplane.Pod{Namespace: a.namespace, Name: unique("pod")})
	check(t, err)
	id, err := a.cp.PodToken(t.Context(), pod)
	check(t, err)
	return id
}

func (a account) delete(t *testing.T) {
	t.Helper()
	check(t, a.cp.Client.CoreV1().ServiceAccounts(a.namespace).Delete(t.Context(), "default", metav1.DeleteOptions{}))
}

// grant gives user a cluster-wide permission, limited to access.Name if that is
// set. It returns the binding's name once every apiserver honours it.
func grant(t *testing.T, cp *controlplane.ControlPlane, user string, access authorizationv1.ResourceAttributes) string {
	t.Helper()
	rule := rbacv1.PolicyRule{Verbs: []string{access.Verb}, APIGroups: []string{access.Group}, Resources: []string{access.Resource}}
	if access.Subresource != "" {
		rule.Resources[0] += "/" + access.Subresource
	}
	if access.Name != "" {
		rule.ResourceNames = []string{access.Name}
	}
	binding := bind(t, cp, user, rule)
	check(t, cp.WaitForAccess(t.Context(), user, access))
	return binding
}

func bind(t *testing.T, cp *controlplane.ControlPlane, user string, rule rbacv1.PolicyRule) string {
	t.Helper()
	meta := metav1.ObjectMeta{Name: unique("grant")}
	rbac := cp.Client.RbacV1()
	_, err := rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, metav1.CreateOptions{})
	check(t, err)
	_, err = rbac.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	check(t, err)
	return meta.Name
}

func configMapsPath(namespace string) string {
	return "/api/v1/namespaces/" + namespace + "/configmaps"
}

func postConfigMap(namespace, name string) request {
	return post(configMapsPath(namespace), runtime.ContentTypeJSON, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, name))
}

// createConfigMap writes directly to the first apiserver.
func createConfigMap(t *testing.T, cp *controlplane.ControlPlane, namespace, name, content string) {
	t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"content": content}}
	_, err := cp.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), configMap, metav1.CreateOptions{})
	check(t, err)
}
