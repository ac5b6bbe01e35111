package main

import (
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/suite"
)

func allCommand() *cobra.Command {
	s := suite.Suite{
		Peers: suite.Peers{TurnsPerSample: 8, SteadyRate: 1000}, Storm: listStorm, Replicas: listStorm,
		Harm: harm, Informers: informers, ColdReviews: coldReviews, OtherStorms: otherStorms,
		Mirror: mirror,
	}
	s.Replicas.Replicas, s.Replicas.Baseline = 3, shortBaseline
	cmd := &cobra.Command{
		Use:   "all",
		Short: "Measure seawall beside its peers, write one report, and fail if a target is missed",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.OtherStorms.Earlier = s.Storm.Earlier
			return s.Run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	listFlag(cmd, &s.Parts, "parts", suite.PartNames(), suite.PartNames(), "what to measure")
	addHarmFlags(cmd, &s.Harm)
	addOtherStormsFlag(cmd, &s.OtherStorms.Storms)
	countFlag(cmd, &s.OtherStorms.Pods, "storm-pods", defaultPods, 1, maxPods, "pods of 4 KB in the other-storms part")
	addMirrorVariantsFlag(cmd, &s.Mirror.Variants)
	cmd.Flags().StringVar(&s.Storm.Earlier, "earlier", "", "another seawall `program`, against which the storms' served requests are judged")
	cmd.Flags().StringVar(&s.Out, "out", ".report", "`directory` for the report and its plot")
	countFlag(cmd, &s.Rounds, "rounds", 3, 1, 20, "repeats of each measurement; quick ones get three times as many")
	durationFlag(cmd, &s.Peers.Turn, "turn", 250*time.Millisecond, 10*time.Millisecond, time.Minute, "how long a contender is measured at a time")
	countFlag(cmd, &s.Peers.Nodes, "most-nodes", maxNodes, 100, maxNodes, "nodes that growth ends with; ten times as many are simulated")
	countFlag(cmd, &s.Peers.Watches, "most-watches", 50_000, 100, 100_000, "watches that memory and growth are measured with")
	return cmd
}
