package cluster

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
)

//go:embed join.yaml
var joinManifest []byte

// joinNodes has each kubelet get its certificate with a bootstrap token, through the balancer.
func (c *Cluster) joinNodes(ctx context.Context, count int) error {
	dir := filepath.Join(c.Dir, "nodes")
	rack, rackErr := controlplane.BuildOnce(ctx, "test/cluster/rack")
	if err := errors.Join(rackErr, os.Mkdir(dir, 0o700), c.Apply(ctx, joinManifest)); err != nil {
		return err
	}
	bootstrap, bootstrapErr := c.bootstrapToken(ctx)
	proxy, proxyErr := c.ServiceAccountToken(ctx, metav1.NamespaceSystem, "kube-proxy")
	if err := errors.Join(bootstrapErr, proxyErr,
		c.Balancer.WriteKubeconfig(filepath.Join(dir, "bootstrap.conf"), bootstrap),
		c.Balancer.WriteKubeconfig(filepath.Join(dir, "kube-proxy.conf"), proxy),
	); err != nil {
		return err
	}
	// With its own process namespace, no hollow node outlives the rack.
	return c.startComponent(ctx, "rack", []string{
		"unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", rack, "-kubemark", filepath.Join(c.Programs, "kubemark"),
		"-dir", dir, "-server", c.Balancer.Address(), "-socket", c.Balancer.Socket, "-nodes", fmt.Sprint(count),
	}, func(ctx context.Context) error {
		nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		ready := slices.DeleteFunc(nodes.Items, func(n corev1.Node) bool { return !Ready(&n) || len(n.Spec.Taints) > 0 })
		if len(ready) < count {
			return fmt.Errorf("%d of %d nodes are ready", len(ready), count)
		}
		return nil
	})
}

func (c *Cluster) bootstrapToken(ctx context.Context) (controlplane.Identity, error) {
	random := strings.ToLower(rand.Text())
	id, secret := random[:6], random[6:22]
	_, err := c.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true"},
	}, metav1.CreateOptions{})
	return controlplane.Identity{Token: id + "." + secret}, err
}

// Ready reports whether a node is.
func Ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
