// Package suite measures seawall beside its peers in one run, and writes the report.
// Contenders take turns, so that each target is a ratio within that run.
package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

const (
	// samplesPerRound gives what is quick to measure more repeats than the rest.
	samplesPerRound = 3
	turnsPerSample  = 8
)

// A Suite is the settings of a run.
type Suite struct {
	Parts []string
	// Out is the directory for the report and its plot.
	Out    string
	Rounds int
	// Turn is how long a contender is measured at a time.
	Turn time.Duration
	// Nodes and Watches are the largest sizes.
	Nodes, Watches int
	SteadyRate     int
	// Replicas is the storm that goes through several seawalls.
	Storm, Replicas scenario.ListStorm
	Harm            scenario.Harm
	Informers       scenario.Informers
	ColdReviews     scenario.ColdReviews
	OtherStorms     scenario.OtherStorms
	Mirror          scenario.Mirror
}

type run struct {
	Suite
	out      io.Writer
	progress *report.Progress
	basis    basis
	// startNext lets the next part begin, for a part that has nothing left but to wait.
	startNext func()
}

type part struct {
	name    string
	measure func(*run, context.Context) ([]section, error)
}

var parts = []part{
	{"storm", (*run).storm},
	{mirrorGroup, (*run).mirror},
	{"replicas", (*run).replicas},
	{"other-storms", (*run).otherStorms},
	{"harm", (*run).harm},
	{"informers", (*run).informers},
	{"cold-reviews", (*run).coldReviews},
	{"simulated", (*run).simulated},
	{"proxies", withLab((*run).proxies)},
	{"apiserver", withLab((*run).apiserver)},
	{"hot-paths", (*run).hotPaths},
	{"watches", withLab((*run).watches)},
	{"growth", withLab((*run).growth)},
}

// PartNames returns the values of Suite.Parts.
func PartNames() (names []string) {
	for _, p := range parts {
		names = append(names, p.names()...)
	}
	return names
}

// names returns those that choose p.
func (p part) names() []string {
	if p.name == mirrorGroup {
		return mirrorPartNames()
	}
	return []string{p.name}
}

func (s Suite) has(name string) bool { return slices.Contains(s.Parts, name) }

func withLab(measure func(*run, context.Context, *lab) ([]section, error)) func(*run, context.Context) ([]section, error) {
	return func(r *run, ctx context.Context) (sections []section, err error) {
		err = inLab(ctx, func(l *lab) (err error) {
			sections, err = measure(r, ctx, l)
			return err
		})
		return sections, err
	}
}

// Run writes a report of the parts that succeed. A missed target is no error.
func (s Suite) Run(ctx context.Context, out io.Writer) error {
	r := &run{Suite: s, out: out, progress: report.NewProgress(out)}
	machine, err := describeMachine(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Out, 0o755); err != nil {
		return err
	}
	sections, problems := r.measureAll(ctx, slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !slices.ContainsFunc(p.names(), s.has) }))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.basis.known() {
		sections = append(sections, r.basis.sizing())
	}
	text, file := markdown(machine, sections), filepath.Join(s.Out, reportFile)
	fmt.Fprintf(out, "\n%s\n", text)
	if err := writeReport(file, text); err != nil {
		return errors.Join(append(problems, err)...)
	}
	fmt.Fprintln(out, "The report is in", file)
	return errors.Join(problems...)
}

// measureAll runs one part after another, and returns their sections in that order.
func (r *run) measureAll(ctx context.Context, chosen []part) ([]section, []error) {
	sections, problems := make([][]section, len(chosen)), make([]error, len(chosen))
	var running sync.WaitGroup
	for i, p := range chosen {
		if ctx.Err() != nil {
			break
		}
		r.progress.Step("Measuring: " + p.name)
		next := make(chan struct{})
		startNext := sync.OnceFunc(func() { close(next) })
		r.startNext = startNext
		running.Go(func() {
			defer startNext()
			var err error
			if sections[i], err = p.measure(r, ctx); err != nil {
				problems[i] = fmt.Errorf("%s: %w", p.name, err)
				sections[i] = append(sections[i], failed(p.name))
			}
		})
		<-next
	}
	running.Wait()
	return slices.Concat(sections...), problems
}

func failed(part string) section {
	return section{title: "Failed: " + part, method: "This part ended with an error, which the run printed."}
}

// inShortTurns averages several turns for each sample, because a machine's speed can
// change within a second. It leaves out a first sample, which fills caches and heaps.
func (r *run) inShortTurns(contenders []int, measure func(which int) (float64, error)) ([len(names)]samples, error) {
	results, err := inTurns((1+r.Rounds*samplesPerRound)*turnsPerSample, contenders, measure)
	for which, turns := range results {
		results[which] = averaged(turns)
	}
	return results, err
}

func averaged(turns samples) (all samples) {
	for group := range slices.Chunk(turns[min(turnsPerSample, len(turns)):], turnsPerSample) {
		all = append(all, sum(group)/turnsPerSample)
	}
	return all
}

func (r *run) turns() string {
	return fmt.Sprintf("%d samples, each the mean of %d turns of %g s", r.Rounds*samplesPerRound, turnsPerSample, r.Turn.Seconds())
}

func (r *run) repeats() string {
	if r.Rounds == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", r.Rounds)
}
