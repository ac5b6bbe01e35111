// Package scenario holds the benchmarks that need a control plane. Each starts
// its own, sends traffic through seawall and mostly also directly, and prints what
// it measured.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

// The column headings of a comparison.
const (
	direct         = "direct"
	throughSeawall = "through seawall"
)

// The flags of seawall that scenarios turn on.
const (
	shareNodeReviews = "--share-node-reviews"
	shareLists       = "--share-lists"
	mirrorAuto       = "--mirror=auto"
)

// Setup is what every scenario starts from.
type Setup struct {
	Nodes int
	// SeawallFlags add to, or replace, the scenario's own flags and those that
	// connect seawall to the control plane.
	SeawallFlags []string
	// Earlier is another seawall program, through which compared storms also run.
	Earlier string
	// Hasty starts each run without waiting for the apiserver to calm down,
	// for tests that ignore the timings.
	Hasty bool
}

// A lab is a seeded control plane. No seawall runs until a scenario needs one,
// so that it adds nothing to a direct run.
type lab struct {
	cp            *controlplane.ControlPlane
	cluster       *seed.Cluster
	seawall       *controlplane.Seawall // set by startSeawall
	seawallFlags  []string
	hasty         bool
	mirrorGranted bool
	out           io.Writer
	progress      *report.Progress
	backends      []*seed.Backend // closed with the lab
}

// inLab runs experiment and then stops every server. An empty dir is temporary.
func (s Setup) inLab(ctx context.Context, out io.Writer, dir string, experiment func(*lab) error) error {
	return s.inLabWith(ctx, out, controlplane.Options{Dir: dir}, experiment)
}

func (s Setup) inLabWith(ctx context.Context, out io.Writer, opts controlplane.Options, experiment func(*lab) error) (err error) {
	l := &lab{seawallFlags: s.SeawallFlags, hasty: s.Hasty, out: out, progress: report.NewProgress(out)}
	// A missing or broken seawall is better found before the seeding than after.
	if _, err := controlplane.SeawallBinary(ctx); err != nil {
		return err
	}
	l.progress.Step("Starting etcd and kube-apiserver on loopback")
	if l.cp, err = controlplane.Start(ctx, opts); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, l.cp.Stop())
		for _, backend := range l.backends {
			backend.Close()
		}
	}()

	version, err := l.cp.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	l.progress.Step(fmt.Sprintf("Seeding %s nodes (kube-apiserver %s, %s/%s, %d cores)",
		report.Count(s.Nodes), version.GitVersion, runtime.GOOS, runtime.GOARCH, runtime.NumCPU()))
	if l.cluster, err = seed.Nodes(ctx, l.cp, s.Nodes); err != nil {
		return err
	}
	return experiment(l)
}

// startSeawall starts the one seawall of a scenario, which shares node reviews.
func (l *lab) startSeawall(ctx context.Context) (err error) {
	l.seawall, err = l.freshSeawall(ctx, "", shareNodeReviews)
	return err
}

func (l *lab) freshSeawall(ctx context.Context, program string, flags ...string) (*controlplane.Seawall, error) {
	if err := l.grantFor(ctx, flags); err != nil {
		return nil, err
	}
	flags = slices.Concat(flags, l.seawallFlags)
	l.progress.Step(strings.Join(append([]string{"Starting seawall"}, flags...), " "))
	return l.cp.StartSeawall(ctx, controlplane.SeawallOptions{Flags: flags, Program: program})
}

// grantFor gives seawall the further permissions that its flags need.
func (l *lab) grantFor(ctx context.Context, flags []string) error {
	if l.mirrorGranted || !slices.Contains(flags, mirrorAuto) {
		return nil
	}
	l.mirrorGranted = true
	return l.cp.GrantMirror(ctx)
}

// A route is one way to the apiserver.
type route struct {
	controlplane.Endpoint
	name    string
	seawall *controlplane.Seawall   // nil for the direct route
	peers   []*controlplane.Seawall // its other replicas
}

func (l *lab) directRoute() route { return route{Endpoint: l.cp.Direct(), name: direct} }

func (l *lab) seawallRoute() route {
	return route{Endpoint: l.seawall.Endpoint, name: throughSeawall, seawall: l.seawall}
}

// bothWays returns the results of a direct run and of one through seawall.
func bothWays[Result any](ctx context.Context, l *lab, run func(route) (Result, error)) ([]Result, error) {
	first, err := run(l.directRoute())
	if err != nil {
		return nil, err
	}
	if err := l.startSeawall(ctx); err != nil {
		return nil, err
	}
	second, err := run(l.seawallRoute())
	if err != nil {
		return nil, err
	}
	return []Result{first, second}, nil
}

// connectKubelets returns every node's client, and their heartbeats ready to run.
func (l *lab) connectKubelets(ctx context.Context, via route) (load.Fleet, *load.Heartbeats, error) {
	kubelets, err := via.connect(ctx, l.cluster.Kubelets)
	if err != nil {
		return nil, nil, err
	}
	heartbeats, err := load.NewHeartbeats(ctx, kubelets, l.cluster.Nodes)
	if err != nil {
		kubelets.Close()
		return nil, nil, err
	}
	return kubelets, heartbeats, nil
}

// showFailures prints one example of each way in which requests failed.
func (l *lab) showFailures(what string, s load.Summary) {
	for _, cause := range slices.Sorted(maps.Keys(s.Failures)) {
		l.progress.Step(fmt.Sprintf("  first failed %s (%s): %v", what, cause, s.Failures[cause].First))
	}
}

// showWarnings prints what seawall has logged above the level of information.
func (l *lab) showWarnings() {
	for line := range strings.Lines(l.seawall.Log()) {
		if strings.Contains(line, `"level":"WARN"`) || strings.Contains(line, `"level":"ERROR"`) {
			l.progress.Step("  seawall logged " + strings.TrimSpace(line))
		}
	}
}
