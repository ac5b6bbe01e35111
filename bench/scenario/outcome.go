package scenario

import (
	"slices"
	"time"

	"seawall.dev/seawall/bench/load"
)

// An Outcome is what the probes of one run showed, for a report.
type Outcome struct {
	// The percentiles are of the node leases, alone and then under load.
	QuietP99, P99 time.Duration
	// The failures include those before the load. ProbesFailed includes the leases.
	LeasesFailed, ProbesFailed int
	Leaders                    []LeaderOutcome
	StormsNamed                int
	NamedAfter                 time.Duration // zero for never
	GeneratorCores             float64
}

// A LeaderOutcome is how the lease of one workload's leader fared under load.
type LeaderOutcome struct {
	Name string
	Late int
}

func (t trial) outcome() Outcome {
	o := Outcome{
		QuietP99: t.quiet[0].P99, P99: t.disturbed[0].P99, LeasesFailed: t.quiet[0].Failed + t.disturbed[0].Failed,
		StormsNamed: t.storms.started, NamedAfter: t.storms.namedAfter, GeneratorCores: t.cores(t.generatorCPU),
	}
	for _, probe := range slices.Concat(t.quiet, t.disturbed) {
		o.ProbesFailed += probe.Failed
	}
	for _, probe := range t.disturbed {
		if probe.elected {
			o.Leaders = append(o.Leaders, LeaderOutcome{probe.name, probe.late()})
		}
	}
	return o
}

// A LoadRun is one run of some load beside the probes.
type LoadRun struct {
	Outcome
	// Served counts the load's own requests, of those Offered.
	Served, Offered int
	// Slowest includes those that failed.
	Slowest time.Duration
	// MostLists is how many ran at the apiserver at once, where a storm counts them.
	MostLists int
}

func (t trial) loadRun(requests load.Summary) LoadRun {
	return LoadRun{Outcome: t.outcome(), Served: requests.Served(), Offered: requests.Sent, Slowest: requests.Max}
}
