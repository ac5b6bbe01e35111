package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func whoAmI(ctx context.Context, at Endpoint, id Identity) (authenticationv1.UserInfo, error) {
	review, err := must(at.Clientset(id)).AuthenticationV1().SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}

func TestControlPlane(t *testing.T) {
	ctx := t.Context()
	cp, err := Start(ctx, Options{StaticTokens: []StaticToken{{Token: "secret", User: "bob", UID: "2", Groups: []string{"a", "b"}}}})
	check(t, err)
	t.Cleanup(func() { check(t, cp.Stop()) })
	server := cp.APIServers[0]

	t.Run("identities are who they claim", func(t *testing.T) {
		check(t, cp.CreateNamespace(ctx, "team"))
		node := must(cp.CreateNode(ctx, Node{Name: "node-1"}))
		pod := must(cp.CreatePod(ctx, Pod{Namespace: "team", Name: "web", Node: node.Name}))
		account := must(cp.Client.CoreV1().ServiceAccounts("team").Get(ctx, "default", metav1.GetOptions{}))
		identities := []struct {
			id               Identity
			user, uid, group string
		}{
			{must(cp.User(pki.Subject{User: "alice", UID: "1", Groups: []string{"dev"}})), "alice", "1", "dev"},
			{Identity{Token: "secret"}, "bob", "2", "b"},
			{must(cp.Kubelet("node-1")), "system:node:node-1", "", "system:nodes"},
			{must(cp.PodToken(ctx, pod)), "system:serviceaccount:team:default", string(account.UID), "system:serviceaccounts"},
		}
		for _, want := range identities {
			got, err := whoAmI(ctx, cp.Direct(), want.id)
			check(t, err)
			if got.Username != want.user || got.UID != want.uid || !slices.Contains(got.Groups, want.group) {
				t.Errorf("got %+v, want user %q with UID %q in group %q", got, want.user, want.uid, want.group)
			}
		}
		counted := must(server.Metrics(ctx)).Sum("apiserver_request_total", Labels{"resource": "selfsubjectreviews"})
		if int(counted) != len(identities) {
			t.Errorf("the apiserver counted %v reviews, want %d", counted, len(identities))
		}
	})

	t.Run("the shipped RBAC applies", func(t *testing.T) {
		check(t, cp.grantSeawallAccess(ctx))
	})

	t.Run("a frozen apiserver is silent until thawed", func(t *testing.T) {
		check(t, server.Freeze())
		brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		if _, err := whoAmI(brief, server.Endpoint, cp.Admin); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a frozen apiserver gave %v, want a timeout", err)
		}
		check(t, server.Thaw())
		_, err := whoAmI(ctx, server.Endpoint, cp.Admin)
		check(t, err)
	})

	t.Run("a restart keeps the address and the data", func(t *testing.T) {
		check(t, cp.CreateNamespace(ctx, "kept"))
		check(t, server.Restart(ctx))
		_, err := cp.Client.CoreV1().Namespaces().Get(ctx, "kept", metav1.GetOptions{})
		check(t, err)
	})
}

func TestFailedStartShowsTheLog(t *testing.T) {
	_, err := Start(t.Context(), Options{APIServerFlags: []string{"--no-such-flag=1"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("error = %v, want the apiserver's complaint", err)
	}
}

func TestMissingToolsSayWhatToRun(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	if _, err := FindTools(); err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("error = %v, want advice to run make tools", err)
	}
}
