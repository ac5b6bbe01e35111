package drill

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A transcript interrupts the run once a text is printed.
type transcript struct {
	bytes.Buffer
	until     string
	interrupt func()
}

func (w *transcript) Write(p []byte) (int, error) {
	if w.until != "" && bytes.Contains(p, []byte(w.until)) {
		w.interrupt()
	}
	return w.Buffer.Write(p)
}

func TestStormAsksFirstAndLeavesNothing(t *testing.T) {
	cp, err := controlplane.Start(t.Context(), controlplane.Options{})
	check(t, err)
	defer func() { check(t, cp.Stop()) }()
	limited := limitedUser(t, cp)

	for _, tt := range []struct {
		name, input, interruptAt string
		user                     controlplane.Identity
		want                     func(error) bool
		prints                   string
	}{
		{"declined", "no\n", "", cp.Admin, is(ErrDeclined), "never scheduled"},
		{"no input", "", "", cp.Admin, is(ErrDeclined), "Type \"yes\""},
		{"whole", "yes\r\n", "", cp.Admin, is(nil), `LISTs failed +- +0 of 3\n`},
		{"interrupted", "yes\n", "The storm, for", cp.Admin, is(context.Canceled), "Cleaning up"},
		{"refused halfway", "yes\n", "", limited, apierrors.IsForbidden, "Cleaning up"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			storm := Storm{
				Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), Input: strings.NewReader(tt.input),
				Agents: 3, Pods: 2, Interval: 10 * time.Second, Duration: time.Second, Baseline: time.Second, Synchronized: true,
			}
			check(t, cp.Direct().WriteKubeconfig(storm.Kubeconfig, tt.user))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			out := &transcript{until: tt.interruptAt, interrupt: cancel}
			err := storm.Run(ctx, out)
			if !tt.want(err) || !regexp.MustCompile(tt.prints).MatchString(out.String()) {
				t.Fatalf("it ended with %v, after:\n%s", err, out)
			}
			wantGone(t, cp, regexp.MustCompile(`seawall-storm-\w+`).FindString(out.String()), errors.Is(err, ErrDeclined))
		})
	}
}

func is(want error) func(error) bool { return func(err error) bool { return errors.Is(err, want) } }

// limitedUser may make a namespace and a service account, but no lease.
func limitedUser(t *testing.T, cp *controlplane.ControlPlane) controlplane.Identity {
	t.Helper()
	meta := metav1.ObjectMeta{Name: "limited"}
	_, err := cp.Client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"namespaces", "serviceaccounts"}, Verbs: []string{"create", "delete"}},
	}}, metav1.CreateOptions{})
	check(t, err)
	_, err = cp.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: meta.Name}},
	}, metav1.CreateOptions{})
	check(t, err)
	check(t, cp.WaitForAccess(t.Context(), meta.Name, authorizationv1.ResourceAttributes{Verb: "create", Resource: "namespaces"}))
	user, err := cp.User(pki.Subject{User: meta.Name})
	check(t, err)
	return user
}

func wantGone(t *testing.T, cp *controlplane.ControlPlane, name string, neverMade bool) {
	t.Helper()
	ctx, core, get := t.Context(), cp.Client.CoreV1(), metav1.GetOptions{}
	// No controller runs here to finish a namespace's deletion.
	if namespace, err := core.Namespaces().Get(ctx, name, get); apierrors.IsNotFound(err) != neverMade || err == nil && namespace.DeletionTimestamp == nil {
		t.Errorf("namespace %q: phase %q, error %v", name, namespace.Status.Phase, err)
	}
	if pods, err := core.Pods(name).List(ctx, metav1.ListOptions{}); err != nil || len(pods.Items) > 0 {
		t.Errorf("%d pods are left, error %v", len(pods.Items), err)
	}
	_, accountErr := core.ServiceAccounts(name).Get(ctx, account, get)
	_, leaseErr := cp.Client.CoordinationV1().Leases(name).Get(ctx, leaseName, get)
	_, roleErr := cp.Client.RbacV1().ClusterRoles().Get(ctx, name, get)
	_, bindingErr := cp.Client.RbacV1().ClusterRoleBindings().Get(ctx, name, get)
	for what, err := range map[string]error{"account": accountErr, "lease": leaseErr, "role": roleErr, "binding": bindingErr} {
		if !apierrors.IsNotFound(err) {
			t.Errorf("the %s is left: %v", what, err)
		}
	}
}

func TestStormUsesNoKubeconfigThatItWasNotGiven(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "production"))
	check(t, controlplane.Endpoint{URL: "https://cluster.invalid"}.WriteKubeconfig(os.Getenv("KUBECONFIG"), controlplane.Identity{}))
	empty := filepath.Join(t.TempDir(), "empty")
	check(t, pki.ReplaceFile(empty, nil))
	for _, path := range []string{"", empty, empty + "-missing"} {
		if config, err := (Storm{Kubeconfig: path}).loadConfig(); err == nil || !strings.Contains(err.Error(), "--kubeconfig") {
			t.Errorf("with %q: %v, %v", path, config, err)
		}
	}
}
