package seed

import (
	"context"
	"fmt"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

// A Workload is a service account and its pods.
type Workload struct {
	Namespace, Name string
	Pods            int
	Grant           *Grant // nil for no permissions
}

// A Grant allows one verb on a resource of the core group, in every namespace.
type Grant struct {
	Verb, Resource, Subresource string
}

// Workload creates w, spreads its pods over the nodes, and returns each pod's
// token once the grant is in effect.
func (c *Cluster) Workload(ctx context.Context, w Workload) ([]controlplane.Identity, error) {
	tokens, err := c.createWorkload(ctx, w)
	if err != nil {
		return nil, fmt.Errorf("seed workload %s/%s: %w", w.Namespace, w.Name, err)
	}
	return tokens, nil
}

func (c *Cluster) createWorkload(ctx context.Context, w Workload) ([]controlplane.Identity, error) {
	if err := c.ensureNamespace(ctx, w.Namespace); err != nil {
		return nil, err
	}
	if err := c.cp.CreateServiceAccount(ctx, w.Namespace, w.Name); err != nil {
		return nil, err
	}
	if w.Grant != nil {
		if err := c.grant(ctx, w); err != nil {
			return nil, err
		}
	}
	tokens := make([]controlplane.Identity, w.Pods)
	return tokens, load.ForEach(ctx, w.Pods, func(ctx context.Context, i int) error {
		pod, err := c.cp.CreatePod(ctx, controlplane.Pod{
			Namespace:      w.Namespace,
			Name:           fmt.Sprintf("%s-%d", w.Name, i),
			ServiceAccount: w.Name,
			Node:           c.Nodes[i%len(c.Nodes)],
		})
		if err != nil {
			return err
		}
		tokens[i], err = c.cp.PodToken(ctx, pod)
		return err
	})
}

func (c *Cluster) grant(ctx context.Context, w Workload) error {
	g, rbac := w.Grant, c.cp.Client.RbacV1()
	meta := metav1.ObjectMeta{Name: w.Namespace + ":" + w.Name}
	role := &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{""},
		Verbs:     []string{g.Verb},
		Resources: []string{path.Join(g.Resource, g.Subresource)},
	}}}
	if _, err := rbac.ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return err
	}
	account := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: w.Namespace, Name: w.Name}
	if err := c.bind(ctx, meta.Name, role.Name, account); err != nil {
		return err
	}
	access := authorizationv1.ResourceAttributes{Verb: g.Verb, Resource: g.Resource, Subresource: g.Subresource}
	return c.cp.WaitForAccess(ctx, "system:serviceaccount:"+w.Namespace+":"+w.Name, access)
}
