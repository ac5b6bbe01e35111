// Package cluster runs a whole Kubernetes cluster on loopback: apiservers, a seawall for
// each, a TCP balancer, the controller manager, the scheduler, and hollow nodes. Those are
// the real kubelet and kube-proxy over a fake container runtime.
//
// It needs Linux with user namespaces, and the programs of "make .tools/kubernetes-source".
package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"seawall.dev/seawall/test/controlplane"
)

// Options shape a cluster.
type Options struct {
	// ControlPlane.Assets is set by Start.
	ControlPlane controlplane.Options
	Nodes        int
	// Bypass has the balancer lead to the apiservers, and starts no seawall.
	Bypass bool
	// Private gives each seawall only one apiserver, as when that listens on loopback.
	Private      bool
	SeawallFlags []string
	// Prepare is called once the apiservers run, and before anything else does.
	Prepare func(*controlplane.ControlPlane) error
	// Step, if not nil, is told what happens next.
	Step func(string)
}

// A Cluster has components that all connect through its Balancer.
type Cluster struct {
	*controlplane.ControlPlane
	Seawalls []*controlplane.Seawall
	Balancer *controlplane.Balancer
	// Kubeconfig is an administrator's, at the balancer.
	Kubeconfig string
	// Programs is the directory of Kubernetes' own.
	Programs string

	etcd       *controlplane.ReplicaEtcd
	components []*controlplane.Program
}

// Start returns once every node is ready.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	root, err := controlplane.Checkout()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Programs: filepath.Join(root, ".tools", "kubernetes-source")}
	if opts.Step == nil {
		opts.Step = func(string) {}
	}
	opts.ControlPlane.Assets = c.Programs
	opts.Step("Starting etcd and the apiservers")
	if c.ControlPlane, err = controlplane.Start(ctx, opts.ControlPlane); err != nil {
		return nil, err
	}
	if err := c.start(ctx, opts); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) (err error) {
	if err := opts.Prepare(c.ControlPlane); err != nil {
		return err
	}
	var backends []controlplane.Endpoint
	if opts.Bypass {
		for _, server := range c.APIServers {
			backends = append(backends, server.Endpoint)
		}
	} else {
		opts.Step("Starting the seawalls and their etcd")
		if backends, err = c.startSeawalls(ctx, opts); err != nil {
			return err
		}
	}
	if c.Balancer, err = c.StartBalancer(ctx, backends...); err != nil {
		return err
	}
	c.Kubeconfig = filepath.Join(c.Dir, "kubeconfig")
	if err := c.Balancer.WriteKubeconfig(c.Kubeconfig, c.Admin); err != nil {
		return err
	}
	opts.Step("Starting the controller manager and the scheduler")
	if err := c.startControllers(ctx); err != nil {
		return err
	}
	opts.Step(fmt.Sprintf("Joining %d hollow nodes", opts.Nodes))
	return c.joinNodes(ctx, opts.Nodes)
}

func (c *Cluster) startSeawalls(ctx context.Context, opts Options) (endpoints []controlplane.Endpoint, err error) {
	if err := errors.Join(c.GrantMirror(ctx), c.GrantOwners(ctx)); err != nil {
		return nil, err
	}
	if c.etcd, err = c.StartReplicaEtcd(ctx); err != nil {
		return nil, err
	}
	for _, server := range c.APIServers {
		// These are what the shipped manifests give an enforcing seawall.
		seawall := controlplane.SeawallOptions{Flags: []string{"--mirror=auto", "--memory-limit=1Gi", "--shutdown-delay-duration=5s"}}
		if opts.Private {
			seawall.Upstreams, seawall.Flags = []string{server.URL}, append(seawall.Flags, "--private-upstreams")
		}
		seawall.Flags = slices.Concat(seawall.Flags, c.etcd.SeawallFlags, opts.SeawallFlags)
		s, err := c.StartSeawall(ctx, seawall)
		if err != nil {
			return nil, err
		}
		c.Seawalls, endpoints = append(c.Seawalls, s), append(endpoints, s.Endpoint)
	}
	return endpoints, nil
}

// Whole returns an error for each component that has ended, as one does that loses its lease.
func (c *Cluster) Whole() (err error) {
	for _, component := range c.components {
		err = errors.Join(err, component.Running())
	}
	return err
}

// Stop ends everything at once.
func (c *Cluster) Stop() error {
	for _, component := range c.components {
		component.Stop()
	}
	for _, seawall := range c.Seawalls {
		seawall.Kill()
	}
	if c.etcd != nil {
		c.etcd.Kill()
	}
	return c.ControlPlane.Stop()
}
