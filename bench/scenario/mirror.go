package scenario

import (
	"context"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
)

// Mirror is the settings of the experiments on seawall's mirror, which have an agent on every node.
type Mirror struct {
	Setup
	Pods int
	// Interval is between an agent's LISTs of all pods.
	Interval time.Duration

	Variants           []string
	StormFor, Baseline time.Duration

	WatchFor   time.Duration
	ChangeRate int // pods a second

	SyncTimeout time.Duration
	GrowFor     time.Duration
}

// A MirrorLab is one seeded cluster for all of them. Each run has a cold seawall of its own.
type MirrorLab struct {
	Mirror
	// AllPods includes those of the agents and the probes.
	AllPods int

	lab     *lab
	who     stormProbers
	agents  map[credentials][]controlplane.Identity
	changer controlplane.Identity
}

// InLab seeds for every experiment, so that each meets the same cluster whichever are chosen.
func (m Mirror) InLab(ctx context.Context, out io.Writer, experiments func(*MirrorLab) error) error {
	return m.inLab(ctx, out, "", func(l *lab) (err error) {
		seeded := &MirrorLab{Mirror: m, lab: l}
		if seeded.who, seeded.agents, err = (ListStorm{Setup: m.Setup, Pods: m.Pods}).seed(ctx, l, mirrorVariants); err != nil {
			return err
		}
		if seeded.changer, err = l.seedChanger(ctx); err != nil {
			return err
		}
		pods, err := l.cp.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		seeded.AllPods = len(pods.Items)
		return experiments(seeded)
	})
}
