package seed

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// AccountsGroup is the group of all service accounts of a namespace.
func AccountsGroup(namespace string) string { return "system:serviceaccounts:" + namespace }

// ReadersNamespace creates a namespace whose service accounts may all get, list
// and watch everything.
func (c *Cluster) ReadersNamespace(ctx context.Context, namespace string) error {
	if err := c.ensureNamespace(ctx, namespace); err != nil {
		return err
	}
	return c.AllowAccounts(ctx, namespace, "readers", rbacv1.PolicyRule{
		APIGroups: []string{rbacv1.APIGroupAll}, Resources: []string{rbacv1.ResourceAll}, Verbs: []string{"get", "list", "watch"},
	})
}

// AllowAccounts gives all service accounts of a namespace a role, in every namespace.
func (c *Cluster) AllowAccounts(ctx context.Context, namespace, role string, rule rbacv1.PolicyRule) error {
	// The access check names no groups, so it needs a subject of its own.
	witness := "system:serviceaccount:" + namespace + ":default"
	return c.allow(ctx, namespace+":"+role, rule, witness, rbacv1.Subject{Kind: rbacv1.GroupKind, Name: AccountsGroup(namespace)})
}

// AllowUser gives a user a role, in every namespace.
func (c *Cluster) AllowUser(ctx context.Context, user string, rule rbacv1.PolicyRule) error {
	return c.allow(ctx, user, rule, user)
}

// allow returns once the rule is in effect for user.
func (c *Cluster) allow(ctx context.Context, name string, rule rbacv1.PolicyRule, user string, others ...rbacv1.Subject) error {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{rule}}
	if _, err := c.cp.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := c.bind(ctx, name, name, append(others, rbacv1.Subject{Kind: rbacv1.UserKind, Name: user})...); err != nil {
		return err
	}
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	return c.cp.WaitForAccess(ctx, user, authorizationv1.ResourceAttributes{Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource})
}

// Operator returns a certificate user who is bound to cluster-admin. Unlike a
// member of system:masters, such a user is subject to Priority and Fairness.
func (c *Cluster) Operator(ctx context.Context, name string) (controlplane.Identity, error) {
	if err := c.bind(ctx, name, "cluster-admin", rbacv1.Subject{Kind: rbacv1.UserKind, Name: name}); err != nil {
		return controlplane.Identity{}, err
	}
	if err := c.cp.WaitForAccess(ctx, name, authorizationv1.ResourceAttributes{Verb: "delete", Resource: "nodes"}); err != nil {
		return controlplane.Identity{}, err
	}
	return c.cp.User(pki.Subject{User: name})
}

func (c *Cluster) bind(ctx context.Context, name, role string, subjects ...rbacv1.Subject) error {
	_, err := c.cp.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   subjects,
	}, metav1.CreateOptions{})
	return err
}

func (c *Cluster) ensureNamespace(ctx context.Context, name string) error {
	if err := c.cp.CreateNamespace(ctx, name); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
