// Package scenario holds the benchmarks that send a cluster's traffic to a control
// plane of their own, through seawall and mostly also directly.
//
// A scenario seeds a lab, sends its traffic on some routes, and returns figures
// with their targets. Its caller prints and judges them. Most describe their traffic
// as a disturbance, which runTrial sends beside the probes.
package scenario

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// A Scenario measures something. With an error, it returns the sections that it had finished.
type Scenario interface {
	Measure(context.Context, Run) ([]report.Section, error)
}

// A Run is what the caller gives every scenario.
type Run struct {
	Progress *report.Progress
	Rounds   int
	// Dir is the report's, for plots.
	Dir string
}

// Repeats says in words how many rounds there are.
func (r Run) Repeats() string {
	if r.Rounds == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", r.Rounds)
}

// Setup is what every scenario starts from.
type Setup struct {
	Nodes, Pods int
	// Renewing is how many nodes renew their leases. Zero means all.
	Renewing int
	// Baseline is how long the probes first run alone.
	Baseline time.Duration
	// SeawallFlags add to, or replace, the scenario's own flags and those that
	// connect seawall to the control plane.
	SeawallFlags []string
	// Earlier is another seawall program, through which compared storms also run.
	Earlier string
	// Hasty starts each run without waiting for the apiserver to calm down,
	// for tests that ignore the timings.
	Hasty bool

	plane controlplane.Options
}

func (s Setup) renewing() int { return min(cmp.Or(s.Renewing, s.Nodes), s.Nodes) }
