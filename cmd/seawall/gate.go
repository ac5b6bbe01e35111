package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/report"
)

// errFound has an exit status of its own, so that a script can tell a finding from a failure.
var errFound = errors.New("--fail-on")

// findings are the words of --fail-on, each with how to count it.
var findings = map[string]func(found, baseline *report.Report) uint64{
	"refused": (*report.Report).Refusals,
	"delayed": (*report.Report).Delays,
	"storm":   func(found, _ *report.Report) uint64 { return uint64(max(len(found.Storms), found.Projection.Storms())) },
}

// gateFlags are those by which report and replay can stop a rollout.
type gateFlags struct {
	failOn []string
	sizing report.Sizing
}

func (g *gateFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&g.failOn, "fail-on", nil, "`findings` that fail the command: refused, delayed or storm")
	flags.IntVar(&g.sizing.AtNodes, "at-nodes", 0, "say what the same clients would do in a cluster of so many `nodes`")
	flags.IntVar(&g.sizing.Nodes, "nodes", 0, "`nodes` that the cluster has at present (default: as many as were seen)")
	flags.IntVar(&g.sizing.Cores, "apiserver-cores", 4, "processors of the apiservers, together")
}

func (g *gateFlags) check() error {
	for _, word := range g.failOn {
		if findings[word] == nil {
			return fmt.Errorf("--fail-on has %q, but takes refused, delayed and storm", word)
		}
	}
	switch s := g.sizing; {
	case min(s.AtNodes, s.Nodes) < 0 || max(s.AtNodes, s.Nodes) > report.MostNodes:
		return fmt.Errorf("--at-nodes and --nodes must be from 1 to %d", report.MostNodes)
	case s.Cores < 1:
		return errors.New("--apiserver-cores must be at least 1")
	}
	return nil
}

// printAndJudge takes nil for no baseline.
func (g *gateFlags) printAndJudge(cmd *cobra.Command, output format, found, baseline *report.Report) error {
	if err := found.Project(g.sizing); err != nil {
		return err
	}
	if err := printReport(cmd.OutOrStdout(), output, found); err != nil {
		return err
	}
	for _, word := range g.failOn {
		if count := findings[word](found, baseline); count > 0 {
			return fmt.Errorf("%w %s: found %d", errFound, word, count)
		}
	}
	return nil
}
