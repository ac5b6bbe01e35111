// Package outage puts a whole cluster through a telemetry rollout that storms, and through
// the restart of every server.
package outage

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/cluster"
	"seawall.dev/seawall/test/controlplane"
)

const (
	apiservers   = 3
	pollInterval = 250 * time.Millisecond
)

//go:embed telemetry.yaml
var telemetry []byte

// A Site says which cluster to start.
type Site struct {
	Nodes int
	// Pods are never scheduled. They make a LIST as large as a real cluster's.
	Pods                   int
	Bypass, Private, Audit bool
	SeawallFlags           []string
}

// A site is a running cluster whose agents are played.
type site struct {
	*cluster.Cluster
	// admin goes through the balancer.
	admin         kubernetes.Interface
	agents        *agents
	telemetryFile string
	progress      *report.Progress
}

// run calls use, and then stops every server. An empty dir is temporary.
func (s Site) run(ctx context.Context, out io.Writer, dir string, use func(*site) error) (err error) {
	running := &site{progress: report.NewProgress(out)}
	running.Cluster, err = cluster.Start(ctx, cluster.Options{
		ControlPlane: controlplane.Options{Dir: dir, APIServers: apiservers, Audit: s.Audit},
		Nodes:        s.Nodes, Bypass: s.Bypass, Private: s.Private, SeawallFlags: s.SeawallFlags, Step: running.progress.Step,
		Prepare: func(cp *controlplane.ControlPlane) error {
			running.progress.Step(fmt.Sprintf("Seeding %s pods", report.Count(s.Pods)))
			return seed.WaitingPods(ctx, cp, s.Pods)
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, running.Stop()) }()
	running.telemetryFile = filepath.Join(running.Dir, "telemetry.yaml")
	running.admin, err = running.Balancer.Clientset(running.Admin)
	if err := errors.Join(err, os.WriteFile(running.telemetryFile, telemetry, 0o600)); err != nil {
		return err
	}
	ctx, stopAgents := context.WithCancel(ctx)
	defer stopAgents()
	running.agents = newAgents(running.admin, running.Balancer.Endpoint)
	go running.agents.run(ctx)
	return use(running)
}

// Leave keeps the cluster running, with its files in dir, until ctx ends.
func (s Site) Leave(ctx context.Context, out io.Writer, dir string) error {
	return s.run(ctx, out, dir, func(running *site) error {
		fmt.Fprintf(out, `
The cluster is at %[1]s. In another terminal:

  export KUBECONFIG=%[2]s
  %[3]s get nodes
  %[3]s apply -f %[4]s    # every node now lists all pods each second
`, running.Balancer.URL, running.Kubeconfig, running.Tools.Kubectl, running.telemetryFile)
		if !s.Bypass {
			fmt.Fprintf(out, "  %s top --server %s\n", running.Seawalls[0].Program(), running.Seawalls[0].AdminServer())
		}
		fmt.Fprintf(out, "  %s -n telemetry delete daemonset agent\n\n%s also holds the logs. Ctrl-C stops everything and removes it.\n", running.Tools.Kubectl, running.Dir)
		<-ctx.Done()
		fmt.Fprintln(out)
		running.progress.Step("Stopping")
		return nil
	})
}
