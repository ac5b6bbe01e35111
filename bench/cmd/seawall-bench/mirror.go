package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/scenario"
)

func mirrorCommand(name, summary string) (*cobra.Command, *scenario.Mirror) {
	m := mirror
	if m.Experiments = []string{name}; name != scenario.MirrorStorm {
		m.Baseline = 0 // so that it is no flag
	}
	return scenarioCommand(name, summary, &m, &m.Setup), &m
}

func mirrorStormCommand() *cobra.Command {
	cmd, m := mirrorCommand(scenario.MirrorStorm, "An agent on every node keeps listing pods through the mirror, in several ways")
	addMirrorVariantsFlag(cmd, &m.Variants)
	durationFlag(cmd, &m.Interval, "interval", m.Interval, time.Second, time.Minute, "time between one agent's LISTs of all pods, "+listFailure)
	durationFlag(cmd, &m.StormFor, "duration", m.StormFor, time.Second, 10*time.Minute, "how long agents start new LISTs")
	return cmd
}

func mirrorInformersCommand() *cobra.Command {
	cmd, m := mirrorCommand(scenario.MirrorInformers, "An informer on every node loads all pods, through the mirror and directly")
	durationFlag(cmd, &m.SyncTimeout, "sync-timeout", m.SyncTimeout, time.Second, 10*time.Minute, "the longest that either run may take")
	return cmd
}

func mirrorGrowthCommand() *cobra.Command {
	cmd, m := mirrorCommand(scenario.MirrorGrowth, "What ten times the pods cost through the mirror")
	durationFlag(cmd, &m.ListsFor, "duration", m.ListsFor, time.Second, 10*time.Minute, "how long each kind of read is measured, at each size")
	cmd.PreRunE = needOpeners(&m.Setup)
	return cmd
}

func largeCommand() *cobra.Command {
	s := large
	cmd := scenarioCommand("large", "The mirror in a cluster that grows to ten times its pods, with the memory limit that is shipped", &s, &s.Setup)
	countFlag(cmd, &s.Renewing, "renewing", s.Renewing, 1, maxNodes, "nodes that renew their leases")
	durationFlag(cmd, &s.Interval, "interval", s.Interval, time.Second, time.Minute, "time between one agent's LISTs of all pods, "+listFailure)
	durationFlag(cmd, &s.StormFor, "duration", s.StormFor, time.Second, 10*time.Minute, "how long agents start new LISTs")
	cmd.PreRunE = needOpeners(&s.Setup)
	return cmd
}

func distanceCommand() *cobra.Command {
	s := scenario.Distance{Setup: scenario.Setup{Nodes: 100, Pods: defaultPods}}
	cmd := scenarioCommand("distance", "Large answers from an apiserver that is far away", &s, &s.Setup)
	durationFlag(cmd, &s.RoundTrip, "round-trip", 20*time.Millisecond, time.Millisecond, time.Second, "what the relay adds")
	cmd.Flags().StringVar(&s.Earlier, "earlier", "", "another seawall `program` to measure too")
	return cmd
}

func needOpeners(setup *scenario.Setup) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error {
		if setup.Nodes < scenario.Openers {
			return fmt.Errorf("want --nodes of at least %d, whose agents open the copy", scenario.Openers)
		}
		return nil
	}
}

func addMirrorVariantsFlag(cmd *cobra.Command, target *[]string) {
	listFlag(cmd, target, "variant", scenario.MirrorVariantNames(), scenario.MirrorVariantNames(), "forms of the LIST storm through the mirror")
}
