package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/report"
)

// The names of the experiments on the mirror.
const (
	MirrorStorm     = "mirror-storm"
	MirrorInformers = "mirror-informers"
	MirrorGrowth    = "mirror-growth"
)

// Growth is last, because it leaves the cluster larger.
var mirrorExperiments = []struct {
	name    string
	measure func(*mirrorLab, context.Context) ([]report.Section, error)
}{
	{MirrorStorm, (*mirrorLab).storms},
	{MirrorInformers, (*mirrorLab).informers},
	{MirrorGrowth, (*mirrorLab).growth},
}

// Mirror is the experiments on seawall's mirror, which have an agent on every node.
// They share one cluster, and each runs once, through a cold seawall of its own.
type Mirror struct {
	Setup
	Experiments []string
	// Interval is between an agent's LISTs of all pods.
	Interval time.Duration

	Variants []string
	StormFor time.Duration

	SyncTimeout time.Duration
	// ListsFor is how long each kind of read is measured, at each size of the cluster.
	ListsFor time.Duration
}

type mirrorLab struct {
	Mirror
	lab *lab
	// allPods includes those of the agents and the probes.
	allPods int
}

// Measure seeds for every experiment, so that each meets the same cluster whichever are chosen.
func (m Mirror) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return m.measure(ctx, r, func(ctx context.Context, l *lab) (all []report.Section, problems error) {
		seeded, err := m.seed(ctx, l, mirrorVariants...)
		if err != nil {
			return nil, err
		}
		for _, e := range mirrorExperiments {
			if !slices.Contains(m.Experiments, e.name) || ctx.Err() != nil {
				continue
			}
			sections, err := e.measure(seeded, ctx)
			if all = append(all, sections...); err != nil {
				problems = errors.Join(problems, fmt.Errorf("%s: %w", e.name, err))
			}
		}
		return all, problems
	})
}

func (m Mirror) seed(ctx context.Context, l *lab, chosen ...variant) (*mirrorLab, error) {
	if err := l.seedStorm(ctx, chosen...); err != nil {
		return nil, err
	}
	pods, err := l.cp.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return &mirrorLab{m, l, len(pods.Items)}, nil
}

func (m *mirrorLab) describeCluster() string {
	return fmt.Sprintf("The cluster has %s pods of 4 KB, and %s small ones of the agents and the probes.", report.Count(m.Pods), report.Count(m.allPods-m.Pods))
}
