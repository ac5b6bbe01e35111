package cluster

import (
	"context"
	"errors"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/pki"
)

// Leaders are the components that hold a lease of their own name in kube-system.
var Leaders = []string{controllerManager, scheduler}

const controllerManager, scheduler = "kube-controller-manager", "kube-scheduler"

// startControllers gives both the identities and flags that kubeadm does.
func (c *Cluster) startControllers(ctx context.Context) error {
	in := func(name string) string { return filepath.Join(c.Dir, name) }
	if err := errors.Join(c.ClientCA.Write(in("signer.crt"), in("signer.key")), pki.ReplaceFile(in("root-ca.crt"), c.ServingCA.CertPEM)); err != nil {
		return err
	}
	if err := c.startLeader(ctx, controllerManager,
		"--use-service-account-credentials", "--controllers=*,bootstrap-signer-controller,token-cleaner-controller",
		"--service-account-private-key-file="+c.SigningKeyFile(), "--root-ca-file="+in("root-ca.crt"),
		"--cluster-signing-cert-file="+in("signer.crt"), "--cluster-signing-key-file="+in("signer.key"),
		"--flex-volume-plugin-dir="+in("volume-plugins"),
	); err != nil {
		return err
	}
	return c.startLeader(ctx, scheduler)
}

func (c *Cluster) startLeader(ctx context.Context, name string, flags ...string) error {
	kubeconfig := filepath.Join(c.Dir, name+".conf")
	id, err := c.User(pki.Subject{User: "system:" + name})
	if err := errors.Join(err, c.Balancer.WriteKubeconfig(kubeconfig, id)); err != nil {
		return err
	}
	command := append([]string{filepath.Join(c.Programs, name), "--kubeconfig=" + kubeconfig, "--secure-port=0"}, flags...)
	return c.startComponent(ctx, name, command, func(ctx context.Context) error {
		_, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startComponent(ctx context.Context, name string, command []string, ready func(context.Context) error) error {
	component, err := c.StartProgram(ctx, name, command, ready)
	c.components = append(c.components, component)
	return err
}
