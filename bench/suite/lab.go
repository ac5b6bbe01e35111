package suite

import (
	"context"
	"errors"
	"fmt"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/bench/standin"
	"seawall.dev/seawall/test/controlplane"
)

const (
	podCount     = 20
	podNamespace = "readers"
)

// The contenders.
const (
	seawall = iota
	haproxy
	reverseProxy
	noProxy
)

var names = [...]string{seawall: "seawall", haproxy: "haproxy", reverseProxy: "ReverseProxy", noProxy: "direct"}

// A lab is a control plane with some nodes and pods, and a stand-in beside it.
type lab struct {
	cp      *controlplane.ControlPlane
	cluster *seed.Cluster
	pods    []controlplane.Identity
	standIn *standin.Server
}

// inLab gives an experiment a lab of its own.
func inLab(experiment func(*run, context.Context, *lab) ([]report.Section, error)) func(*run, context.Context) ([]report.Section, error) {
	return func(r *run, ctx context.Context) (_ []report.Section, err error) {
		l := new(lab)
		if l.cp, err = controlplane.Start(ctx, controlplane.Options{}); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, l.cp.Stop()) }()
		if l.cluster, err = seed.Nodes(ctx, l.cp, podCount); err != nil {
			return nil, err
		}
		readers := seed.Workload{Namespace: podNamespace, Name: "reader", Pods: podCount, Grant: &seed.Grant{Verb: "get", Resource: "configmaps"}}
		if l.pods, err = l.cluster.Workload(ctx, readers); err != nil {
			return nil, err
		}
		if l.standIn, err = standin.Start(l.cp); err != nil {
			return nil, err
		}
		defer l.standIn.Stop()
		return experiment(r, ctx, l)
	}
}

// A contender is a proxy, or the upstream itself, with clients connected.
type contender struct {
	controlplane.Endpoint
	controlplane.Meter
	*clients
	seawall *controlplane.Seawall // if it is one
	stop    func()
}

func (l *lab) start(ctx context.Context, which int, upstream controlplane.Endpoint, ids []controlplane.Identity, moreFlags ...string) (*contender, error) {
	c := &contender{Endpoint: upstream, stop: func() {}}
	var peer *controlplane.Peer
	var err error
	switch which {
	case seawall:
		if c.seawall, err = l.cp.StartSeawall(ctx, controlplane.SeawallOptions{Upstreams: []string{upstream.URL}, Flags: moreFlags}); err == nil {
			c.Endpoint, c.Meter, c.stop = c.seawall.Endpoint, c.seawall.Meter, c.seawall.Kill
		}
	case haproxy:
		peer, err = l.cp.StartHAProxy(ctx, upstream)
	case reverseProxy:
		peer, err = l.cp.StartReverseProxy(ctx, upstream)
	}
	if err != nil {
		return nil, err
	}
	if peer != nil {
		c.Endpoint, c.Meter, c.stop = peer.Endpoint, peer.Meter, peer.Stop
	}
	c.clients, err = connect(ctx, c.Endpoint, ids)
	return c, err
}

// startAll leaves their stopping to the lab's end.
func (l *lab) startAll(ctx context.Context, upstream controlplane.Endpoint, ids []controlplane.Identity) (all [len(names)]*contender, err error) {
	for which := range all {
		if all[which], err = l.start(ctx, which, upstream, ids); err != nil {
			return all, fmt.Errorf("%s: %w", names[which], err)
		}
	}
	return all, nil
}

// kubelets returns the identities of nodes that need not exist.
func (l *lab) kubelets(count int) (ids []controlplane.Identity, err error) {
	ids = make([]controlplane.Identity, count)
	for i := 0; i < count && err == nil; i++ {
		ids[i], err = l.cp.Kubelet(nodeName(i))
	}
	return ids, err
}

func nodeName(i int) string { return fmt.Sprintf("worker-%04d", i) }
