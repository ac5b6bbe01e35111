package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mitchellh/go-wordwrap"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

// mirrorGroup stands for the mirror's parts, which share one cluster.
const mirrorGroup = "mirror"

// The names of the mirror's parts.
const (
	MirrorStorm     = "mirror-storm"
	MirrorWatches   = "mirror-watches"
	MirrorInformers = "mirror-informers"
	MirrorGrowth    = "mirror-growth"
)

// Growth is last, because it leaves the cluster larger.
var mirrorParts = []struct {
	name    string
	measure func(context.Context, *scenario.MirrorLab) ([]section, error)
}{
	{MirrorStorm, mirrorStorm},
	{MirrorWatches, mirrorWatches},
	{MirrorInformers, mirrorInformers},
	{MirrorGrowth, mirrorGrowth},
}

func mirrorPartNames() (names []string) {
	for _, p := range mirrorParts {
		names = append(names, p.name)
	}
	return names
}

func (r *run) mirror(ctx context.Context) ([]section, error) {
	return measureMirror(ctx, r.out, r.Mirror, r.Parts)
}

func measureMirror(ctx context.Context, out io.Writer, m scenario.Mirror, chosen []string) (all []section, err error) {
	err = m.InLab(ctx, out, func(l *scenario.MirrorLab) (problems error) {
		for _, p := range mirrorParts {
			if !slices.Contains(chosen, p.name) || ctx.Err() != nil {
				continue
			}
			sections, err := p.measure(ctx, l)
			if all = append(all, sections...); err != nil {
				problems = errors.Join(problems, fmt.Errorf("%s: %w", p.name, err))
			}
		}
		return problems
	})
	return all, err
}

// A MirrorPart is one of the mirror's parts, run by itself.
type MirrorPart struct {
	scenario.Mirror
	Name string
}

// Run prints the part's tables, and writes no report. A missed target is no error.
func (p MirrorPart) Run(ctx context.Context, out io.Writer) error {
	sections, err := measureMirror(ctx, out, p.Mirror, []string{p.Name})
	for _, s := range sections {
		fmt.Fprintf(out, "\n%s\n\n%s\n", s.title, wordwrap.WrapString(s.method, lineWidth))
		table := report.NewTable(s.rows[0][1:]...)
		for _, row := range s.rows[1:] {
			table.Row(row[0], row[1:]...)
		}
		table.Print(out)
	}
	return err
}

// once is the samples of a single run.
func once[N ~int | ~int64 | ~float64](value N) samples { return samples{float64(value)} }

// alone is a figure of a single run, with no peer.
func alone[N ~int | ~int64 | ~float64](measure string, u unit, value N, goal target) figure {
	return figure{measure: measure, unit: u, ours: once(value), target: goal}
}

func clusterOf(l *scenario.MirrorLab) string {
	return fmt.Sprintf("The cluster has %s pods of 4 KB, and %s small ones of the agents and the probes.", report.Count(l.Pods), report.Count(l.AllPods-l.Pods))
}
