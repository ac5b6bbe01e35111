package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/scenario"
	"seawall.dev/seawall/bench/suite"
)

const listFailure = "after which, or after 5s if that is longer, an unanswered one fails"

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "seawall-bench",
		Short:             "Measure seawall in front of a real kube-apiserver",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(allCommand(), excerptCommand(), stormCommand(), listStormCommand(), otherStormsCommand(), harmCommand(), coldReviewsCommand(), informersCommand(),
		mirrorStormCommand(), mirrorInformersCommand(), mirrorGrowthCommand(), largeCommand(), distanceCommand(), projectionCommand(),
		failoverCommand(), reconnectCommand(), soakCommand(), upCommand(), clusterCommand(), outageCommand())
	return root
}

func listStormCommand() *cobra.Command {
	s := listStorm
	cmd := scenarioCommand("list-storm", "An agent on every node keeps listing all pods, beside leases and other probes", &s, &s.Setup)
	addStormFlags(cmd, &s.Interval, &s.Duration, listFailure)
	cmd.Flags().BoolVar(&s.Brief, "brief", false, "print only the main figures")
	countFlag(cmd, &s.Replicas, "replicas", 1, 1, 5, "seawalls that share an etcd, with the clients spread among them")
	listFlag(cmd, &s.Variants, "variant", []string{"plain"}, scenario.VariantNames(), "forms of the storm")
	listFlag(cmd, &s.Routes, "routes", plainRoutes, scenario.RouteNames(),
		"stock APF, three tunings of APF for the culprit or only that with one seat, seawall, or seawall with --share-lists or --mirror=auto")
	return cmd
}

func otherStormsCommand() *cobra.Command {
	s := otherStorms
	cmd := scenarioCommand("other-storms", "Agents keep getting, writing, watching or abandoning LISTs, beside leases and other probes", &s, &s.Setup)
	durationFlag(cmd, &s.Duration, "duration", stormDuration, time.Second, 10*time.Minute, "length of each storm")
	addOtherStormsFlag(cmd, &s.Storms)
	countFlag(cmd, &s.ObjectKB, "object-kb", s.ObjectKB, 1, 1000, "size of the ConfigMap in the get and get-fast storms")
	durationFlag(cmd, &s.GetInterval, "get-interval", s.GetInterval, 250*time.Millisecond, time.Minute, "time between one agent's GETs in the get storm")
	durationFlag(cmd, &s.FastGetInterval, "get-fast-interval", s.FastGetInterval, 250*time.Millisecond, time.Minute, "the same in the get-fast storm")
	countFlag(cmd, &s.WriteRate, "write-rate", s.WriteRate, 1, 5000, "Events a second in the write storm, from all agents together")
	countFlag(cmd, &s.ChangeRate, "change-rate", s.ChangeRate, 1, 1000, "pods changed a second in the watch storm")
	listFlag(cmd, &s.Routes, "routes", s.Routes, []string{"direct", "seawall", "mirror"}, "stock APF, seawall, or seawall with --mirror=auto")
	return cmd
}

func harmCommand() *cobra.Command {
	s := harm
	cmd := scenarioCommand("harm", "Honest clients use a calm apiserver, and must not notice seawall", &s, &s.Setup)
	addHarmFlags(cmd, &s)
	cmd.Flags().BoolVar(&s.Twice, "twice", s.Twice, "repeat each case through the same seawall")
	listFlag(cmd, &s.Routes, "routes", s.Routes, plainRoutes, "ways to the apiserver")
	return cmd
}

func coldReviewsCommand() *cobra.Command {
	s := coldReviews
	return scenarioCommand("cold-reviews", "Every kubelet reviews a new token at the same instant", &s, &s.Setup)
}

func informersCommand() *cobra.Command {
	s := informers
	cmd := scenarioCommand("informers", "Informers on every node and the usual exporters start together, which is no storm", &s, &s.Setup)
	countFlag(cmd, &s.Services, "services", s.Services, 1, 5000, "Services, all of which every node loads")
	durationFlag(cmd, &s.SyncTimeout, "sync-timeout", s.SyncTimeout, time.Second, 10*time.Minute, "how long a client may take to load")
	return cmd
}

func failoverCommand() *cobra.Command {
	s := scenario.Failover{Setup: scenario.Setup{Nodes: 10}}
	cmd := scenarioCommand("failover", "Kill, freeze and restart two apiservers, and seawall, under informers, writes and reads", &s, &s.Setup)
	countFlag(cmd, &s.Informers, "informers", 200, 20, 2000, "informers, each with its own token and connection")
	countFlag(cmd, &s.Rate, "rate", 20, 1, 100, "writes a second; there are five times as many reads")
	countFlag(cmd, &s.Rounds, "rounds", 2, 1, 4, "rounds of a kill, a freeze and a restart; two do each to each apiserver")
	durationFlag(cmd, &s.Hold, "hold", 5*time.Second, time.Second, time.Minute, "usual time that a fault lasts once the watches have moved, and between faults")
	addSeedFlag(cmd, &s.Seed)
	return cmd
}

func reconnectCommand() *cobra.Command {
	s := scenario.Reconnect{Setup: scenario.Setup{Nodes: defaultNodes, Baseline: defaultBaseline}}
	cmd := scenarioCommand("reconnect", "Thousands of kubelets connect at once, beside the leases of those already connected", &s, &s.Setup)
	countFlag(cmd, &s.Clients, "clients", maxNodes, 1, maxNodes, "further nodes, which all connect at the same instant")
	addSeedFlag(cmd, &s.Seed)
	return cmd
}

func soakCommand() *cobra.Command {
	s := scenario.Soak{Setup: scenario.Setup{Nodes: defaultNodes}}
	cmd := scenarioCommand("soak", "Churning clients, bad tokens and stalled readers press on a memory limit", &s, &s.Setup)
	countFlag(cmd, &s.LimitMiB, "memory-limit-mib", 512, 64, 2048, "seawall's --memory-limit")
	countFlag(cmd, &s.Rate, "rate", 30, 1, 200, "new connections a second of each of the three kinds")
	durationFlag(cmd, &s.Duration, "duration", 3*time.Minute, 10*time.Second, time.Hour, "how long new ones arrive")
	addSeedFlag(cmd, &s.Seed)
	return cmd
}

func upCommand() *cobra.Command {
	s := scenario.Up{Setup: scenario.Setup{Nodes: defaultNodes}}
	return labCommand("up", "Leave a seeded control plane and seawall running until Ctrl-C", &s.Setup, func(cmd *cobra.Command, _ []string) error {
		return s.Run(cmd.Context(), cmd.OutOrStdout())
	})
}

// scenarioCommand takes a pointer as s, so that the scenario runs with its flags.
func scenarioCommand(name, summary string, s scenario.Scenario, setup *scenario.Setup) *cobra.Command {
	return labCommand(name, summary, setup, func(cmd *cobra.Command, _ []string) error { return suite.Print(cmd.Context(), cmd.OutOrStdout(), s) })
}

// labCommand has a flag for each size that setup gives a default.
func labCommand(name, summary string, setup *scenario.Setup, run func(*cobra.Command, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: run}
	countFlag(cmd, &setup.Nodes, "nodes", setup.Nodes, 1, maxNodes, "nodes, each with its own certificate and connection")
	if setup.Pods > 0 {
		addPodsFlag(cmd, &setup.Pods)
	}
	if setup.Baseline > 0 {
		addBaselineFlag(cmd, &setup.Baseline)
	}
	addSeawallFlag(cmd, &setup.SeawallFlags)
	return cmd
}

func addSeawallFlag(cmd *cobra.Command, target *[]string) {
	cmd.Flags().StringArrayVar(target, "seawall-flag", nil, "pass `--name=value` to seawall serve; may be repeated")
}

func addStormFlags(cmd *cobra.Command, interval, duration *time.Duration, failure string) {
	durationFlag(cmd, interval, "interval", stormInterval, time.Second, time.Minute,
		"time between one agent's LISTs, "+failure)
	durationFlag(cmd, duration, "duration", stormDuration, time.Second, 10*time.Minute, "how long agents start new LISTs")
}

func addOtherStormsFlag(cmd *cobra.Command, target *[]string) {
	listFlag(cmd, target, "storm", scenario.OtherStormNames(), scenario.OtherStormNames(), "kinds of storm")
}

func addHarmFlags(cmd *cobra.Command, s *scenario.Harm) {
	countFlag(cmd, &s.StallPods, "stall-pods", s.StallPods, 1, maxPods, "pods of 4 KB in the etcd-stalls case")
	listFlag(cmd, &s.Cases, "case", scenario.HarmCaseNames(), scenario.HarmCaseNames(), "kinds of honest traffic")
}

func addSeedFlag(cmd *cobra.Command, target *uint64) {
	cmd.Flags().Uint64Var(target, "seed", 1, "seed of the scenario's random choices")
}

func addPodsFlag(cmd *cobra.Command, target *int) {
	countFlag(cmd, target, "pods", cmp.Or(*target, defaultPods), 1, maxPods, "application pods of 4 KB")
}

func addBaselineFlag(cmd *cobra.Command, target *time.Duration) {
	durationFlag(cmd, target, "baseline", *target, time.Second, time.Minute, "how long the probes first run alone")
}
