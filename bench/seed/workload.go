package seed

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"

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
	Verb string
	// Resource may name a subresource, as in "nodes/metrics".
	Resource string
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
		rule := rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{w.Grant.Verb}, Resources: []string{w.Grant.Resource}}
		if err := c.allow(ctx, w.Namespace+":"+w.Name, rule, "system:serviceaccount:"+w.Namespace+":"+w.Name); err != nil {
			return nil, err
		}
	}
	tokens := make([]controlplane.Identity, w.Pods)
	return tokens, load.ForEach(ctx, w.Pods, func(ctx context.Context, i int) (err error) {
		tokens[i], err = c.podWithToken(ctx, w.Namespace, w.Name, w.Name, i)
		return err
	})
}

// SeparateAccounts creates count pods, each with a service account of its own,
// and returns their tokens.
func (c *Cluster) SeparateAccounts(ctx context.Context, namespace, prefix string, count int) ([]controlplane.Identity, error) {
	tokens := make([]controlplane.Identity, count)
	return tokens, load.ForEach(ctx, count, func(ctx context.Context, i int) (err error) {
		account := fmt.Sprintf("%s-%d", prefix, i)
		if err := c.cp.CreateServiceAccount(ctx, namespace, account); err != nil {
			return err
		}
		tokens[i], err = c.podWithToken(ctx, namespace, account, prefix, i)
		return err
	})
}

// podWithToken creates the i-th pod of a workload, on the i-th node.
func (c *Cluster) podWithToken(ctx context.Context, namespace, account, workload string, i int) (controlplane.Identity, error) {
	pod, err := c.cp.CreatePod(ctx, controlplane.Pod{
		Namespace:      namespace,
		Name:           fmt.Sprintf("%s-%d", workload, i),
		ServiceAccount: account,
		Node:           c.Nodes[i%len(c.Nodes)],
	})
	if err != nil {
		return controlplane.Identity{}, err
	}
	return c.cp.PodToken(ctx, pod)
}
