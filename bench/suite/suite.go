// Package suite runs scenarios, prints what they measured, and fails if they miss a target.
//
// It also measures seawall beside its peers. Contenders take turns, so that each
// of those targets is a ratio within one run.
package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

const reportFile = "performance.md"

const preamble = "This is the output of `make bench`. " +
	"Contenders take turns, and each figure is a median, followed by the least and the most. " +
	"Ratios are taken turn by turn. CPU is a process's user and system time. The load generator and all servers share the machine, over loopback, " +
	"so compare figures only within a row.\n\n" +
	"Seawall runs with every check on, and with default settings but for Growth, whose per-client rate is so high that it refuses nothing. " +
	"The other proxies check nothing: haproxy in HTTP mode, and Go's `httputil.ReverseProxy` with its defaults. All three speak TLS and HTTP/2 on both sides. " +
	"Where an apiserver could not keep up, the upstream is a stand-in that answers from memory, and passes seawall's own requests to a real one."

// Print runs one scenario once, and writes no report.
func Print(ctx context.Context, out io.Writer, s scenario.Scenario) error {
	sections, err := s.Measure(ctx, scenario.Run{Progress: report.NewProgress(out), Rounds: 1})
	return errors.Join(err, show(out, sections))
}

// show prints the sections, and returns report.ErrMissed if one missed a target.
func show(out io.Writer, sections []report.Section) error {
	for _, s := range sections {
		s.Print(out)
	}
	return report.Judge(sections)
}

// Run writes a report of the parts that succeed, whether or not they meet their targets.
func (s Suite) Run(ctx context.Context, out io.Writer) error {
	var sizing basis
	return s.writeReport(ctx, out, s.parts(&sizing), &sizing)
}

func (s Suite) writeReport(ctx context.Context, out io.Writer, parts []part, sizing *basis) error {
	machine, err := describeMachine(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Out, 0o755); err != nil {
		return err
	}
	sections, problems := measureAll(ctx, scenario.Run{Progress: report.NewProgress(out), Rounds: s.Rounds, Dir: s.Out}, parts, s.Parts)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if sizing.known() {
		sections = append(sections, sizing.sizing())
	}
	problems = errors.Join(problems, show(out, sections))
	file := filepath.Join(s.Out, reportFile)
	if err := errors.Join(
		os.WriteFile(file, []byte(report.Markdown(preamble+"\n\n"+machine, sections)), 0o644),
		report.Save(filepath.Join(s.Out, report.SavedFile), sections),
	); err != nil {
		return errors.Join(problems, err)
	}
	fmt.Fprintln(out, "The report is in", file)
	return problems
}

// measureAll runs the chosen parts one after another, and returns their sections in that order.
func measureAll(ctx context.Context, r scenario.Run, parts []part, chosen []string) (all []report.Section, problems error) {
	for _, p := range parts {
		name := strings.Join(slices.DeleteFunc(slices.Clone(p.names), func(name string) bool { return !slices.Contains(chosen, name) }), ", ")
		if name == "" || ctx.Err() != nil {
			continue
		}
		r.Progress.Step("Measuring: " + name)
		sections, err := p.measure(ctx, r)
		if all = append(all, sections...); err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", name, err))
			all = append(all, report.Section{Title: "Failed: " + name, Method: "This part ended with an error, which the run printed.", Table: new(report.Table)})
		}
	}
	return all, problems
}
