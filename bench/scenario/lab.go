package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

// A lab is a seeded control plane. No seawall runs until a route needs one, so
// that it adds nothing to a direct run.
type lab struct {
	Setup
	Run
	cp            *controlplane.ControlPlane
	cluster       *seed.Cluster
	mirrorGranted bool

	// These are set by seedProbers, seedStorm and seedChanger.
	probers probers
	agents  map[credentials][]controlplane.Identity
	changer controlplane.Identity
}

// inLab runs experiment and then stops every server.
func (s Setup) inLab(ctx context.Context, r Run, experiment func(*lab) error) (err error) {
	l := &lab{Setup: s, Run: r}
	// A missing or broken seawall is better found before the seeding than after.
	if _, err := controlplane.SeawallBinary(ctx); err != nil {
		return err
	}
	l.Progress.Step("Starting etcd and kube-apiserver on loopback")
	if l.cp, err = controlplane.Start(ctx, s.plane); err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, l.cp.Stop()); l.cluster != nil {
			l.cluster.Close()
		}
	}()

	version, err := l.cp.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	l.step("Seeding %s nodes (kube-apiserver %s, %s/%s, %d cores)", report.Count(s.Nodes), version.GitVersion, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if l.cluster, err = seed.Nodes(ctx, l.cp, s.Nodes); err != nil {
		return err
	}
	return experiment(l)
}

// measure is inLab for a scenario that needs only one.
func (s Setup) measure(ctx context.Context, r Run, experiment func(context.Context, *lab) ([]report.Section, error)) (sections []report.Section, err error) {
	err = s.inLab(ctx, r, func(l *lab) (err error) {
		sections, err = experiment(ctx, l)
		return err
	})
	return sections, err
}

func (l *lab) step(format string, args ...any) { l.Progress.Step(fmt.Sprintf(format, args...)) }

// showFailures prints one example of each way in which requests failed.
func (l *lab) showFailures(what string, s load.Summary) {
	for _, cause := range slices.Sorted(maps.Keys(s.Failures)) {
		l.step("  first failed %s (%s): %v", what, cause, s.Failures[cause].First)
	}
}
