package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

var (
	cluster *controlplane.ControlPlane
	// checkout is the repository's root, and adminKubeconfig that of cluster.Admin.
	checkout, adminKubeconfig string
)

func TestMain(m *testing.M) {
	if err := runWithCluster(m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runWithCluster(m *testing.M) (err error) {
	// A seawall built with the race detector otherwise sleeps a second on exit.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		return err
	}
	if checkout, err = controlplane.Checkout(); err != nil {
		return err
	}
	for _, name := range []string{"helm", "promtool"} {
		if _, err := os.Stat(tool(name)); err != nil {
			return fmt.Errorf(`%w: run "make .tools/%s"`, err, name)
		}
	}
	if cluster, err = controlplane.Start(context.Background(), controlplane.Options{MutatingAdmissionPolicy: true}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	adminKubeconfig = filepath.Join(cluster.Dir, "admin.conf")
	if err := errors.Join(
		cluster.Direct().WriteKubeconfig(adminKubeconfig, cluster.Admin),
		cluster.CreateServiceAccount(context.Background(), "kube-system", "default"),
		// With kubeadm, one CA signs both servers and clients.
		pki.ReplaceFile(cluster.ClientCAFile(), slices.Concat(cluster.ClientCA.CertPEM, cluster.ServingCA.CertPEM)),
	); err != nil {
		return err
	}
	m.Run()
	return nil
}
