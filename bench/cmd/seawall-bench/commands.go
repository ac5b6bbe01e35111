package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/scenario"
)

const (
	defaultNodes    = 500
	maxNodes        = 5000
	defaultDuration = 20 * time.Second
	defaultPods     = 5000
	maxPods         = 50_000
	defaultBaseline = 10 * time.Second
	stormInterval   = 10 * time.Second
	stormDuration   = 15 * time.Second

	listFailure = "after which, or after 5s if that is longer, an unanswered one fails"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "seawall-bench",
		Short:             "Measure seawall in front of a real kube-apiserver",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(allCommand(), stormCommand(), listStormCommand(), otherStormsCommand(), harmCommand(), coldReviewsCommand(), informersCommand(),
		reviewStormCommand(), correctnessCommand(), fairnessCommand(),
		mirrorStormCommand(), mirrorWatchesCommand(), mirrorInformersCommand(), mirrorGrowthCommand(),
		failoverCommand(), reconnectCommand(), soakCommand(), upCommand(), clusterCommand(), outageCommand())
	return root
}

func listStormCommand() *cobra.Command {
	var s scenario.ListStorm
	cmd := scenarioCommand("list-storm", "An agent on every node keeps listing all pods, beside leases and other probes", &s, &s.Setup, defaultNodes)
	addPodsFlag(cmd, &s.Pods)
	addBaselineFlag(cmd, &s.Baseline)
	addStormFlags(cmd, &s.Interval, &s.Duration, listFailure)
	countFlag(cmd, &s.Replicas, "replicas", 1, 1, 5, "seawalls that share an etcd, with the clients spread among them")
	listFlag(cmd, &s.Variants, "variant", []string{"plain"}, scenario.VariantNames(), "forms of the storm")
	listFlag(cmd, &s.Routes, "routes", []string{"direct", "seawall"}, scenario.RouteNames(),
		"stock APF, three tunings of APF for the culprit or only that with one seat, seawall, or seawall with --share-lists or --mirror=auto")
	return cmd
}

func otherStormsCommand() *cobra.Command {
	s := defaultOtherStorms()
	cmd := scenarioCommand("other-storms", "Agents keep getting, writing, watching or abandoning LISTs, beside leases and other probes", &s, &s.Setup, defaultNodes)
	addPodsFlag(cmd, &s.Pods)
	addBaselineFlag(cmd, &s.Baseline)
	durationFlag(cmd, &s.Duration, "duration", stormDuration, time.Second, 10*time.Minute, "length of each storm")
	addOtherStormFlags(cmd, &s)
	listFlag(cmd, &s.Routes, "routes", scenario.PlainRouteNames(), scenario.OtherStormRouteNames(), "stock APF, seawall, or seawall with --mirror=auto")
	return cmd
}

func harmCommand() *cobra.Command {
	s := defaultHarm()
	cmd := scenarioCommand("harm", "Honest clients use a calm apiserver, and must not notice seawall", &s, &s.Setup, s.Nodes)
	addHarmFlags(cmd, &s)
	cmd.Flags().BoolVar(&s.Twice, "twice", s.Twice, "repeat each case through the same seawall")
	addPlainRoutesFlag(cmd, &s.Routes)
	countFlag(cmd, &s.WatchEvents, "watch-events", s.WatchEvents, 1, 1000, "ConfigMaps that the slow watcher replays")
	durationFlag(cmd, &s.WatchInterval, "watch-interval", s.WatchInterval, time.Millisecond, 2*time.Second, "how long the slow watcher takes over each")
	return cmd
}

func coldReviewsCommand() *cobra.Command {
	s := defaultColdReviews()
	cmd := scenarioCommand("cold-reviews", "Every kubelet reviews a new token at the same instant", &s, &s.Setup, s.Nodes)
	addBaselineFlag(cmd, &s.Baseline)
	return cmd
}

func informersCommand() *cobra.Command {
	s := defaultInformers()
	cmd := scenarioCommand("informers", "Informers on every node and the usual exporters start together, which is no storm", &s, &s.Setup, defaultNodes)
	addPodsFlag(cmd, &s.Pods)
	addBaselineFlag(cmd, &s.Baseline)
	countFlag(cmd, &s.Services, "services", s.Services, 1, 5000, "Services, all of which every node loads")
	durationFlag(cmd, &s.SyncTimeout, "sync-timeout", s.SyncTimeout, time.Second, 10*time.Minute, "how long a client may take to load")
	return cmd
}

func reviewStormCommand() *cobra.Command {
	var s scenario.ReviewStorm
	cmd := scenarioCommand("review-storm", "Kubelets review every scrape, directly and then through seawall", &s, &s.Setup, defaultNodes)
	addScrapeFlags(cmd, &s.Scrapes)
	return cmd
}

func correctnessCommand() *cobra.Command {
	var s scenario.Correctness
	cmd := scenarioCommand("correctness", "Compare every answer in a mixed review storm with the apiserver's", &s, &s.Setup, defaultNodes)
	addScrapeFlags(cmd, &s.Scrapes)
	return cmd
}

func fairnessCommand() *cobra.Command {
	var s scenario.Fairness
	cmd := scenarioCommand("fairness", "One pod loops on a GET, beside its siblings and the node leases", &s, &s.Setup, defaultNodes)
	countFlag(cmd, &s.Pods, "pods", 20, 2, 500, "pods of the service account, including the one that loops")
	countFlag(cmd, &s.LoopRate, "loop-rate", 2000, 1, 10_000, "most GETs a second that the looping pod sends")
	addDurationFlag(cmd, &s.Duration)
	return cmd
}

func failoverCommand() *cobra.Command {
	var s scenario.Failover
	cmd := scenarioCommand("failover", "Kill, freeze and restart two apiservers, and seawall, under informers, writes and reads", &s, &s.Setup, 10)
	countFlag(cmd, &s.Informers, "informers", 200, 20, 2000, "informers, each with its own token and connection")
	countFlag(cmd, &s.Rate, "rate", 20, 1, 100, "writes a second; there are five times as many reads")
	countFlag(cmd, &s.Rounds, "rounds", 2, 1, 4, "rounds of a kill, a freeze and a restart; two do each to each apiserver")
	durationFlag(cmd, &s.Hold, "hold", 5*time.Second, time.Second, time.Minute, "usual time that a fault lasts once the watches have moved, and between faults")
	addSeedFlag(cmd, &s.Seed)
	return cmd
}

func reconnectCommand() *cobra.Command {
	var s scenario.Reconnect
	cmd := scenarioCommand("reconnect", "Thousands of kubelets connect at once, beside the leases of those already connected", &s, &s.Setup, defaultNodes)
	countFlag(cmd, &s.Clients, "clients", maxNodes, 1, maxNodes, "further nodes, which all connect at the same instant")
	addBaselineFlag(cmd, &s.Baseline)
	addSeedFlag(cmd, &s.Seed)
	return cmd
}

func soakCommand() *cobra.Command {
	var s scenario.Soak
	cmd := scenarioCommand("soak", "Churning clients, bad tokens and stalled readers press on a memory limit", &s, &s.Setup, defaultNodes)
	countFlag(cmd, &s.LimitMiB, "memory-limit-mib", 512, 64, 2048, "seawall's --memory-limit")
	countFlag(cmd, &s.Rate, "rate", 30, 1, 200, "new connections a second of each of the three kinds")
	durationFlag(cmd, &s.Duration, "duration", 3*time.Minute, 10*time.Second, time.Hour, "how long new ones arrive")
	addSeedFlag(cmd, &s.Seed)
	return cmd
}

func upCommand() *cobra.Command {
	var s scenario.Up
	return scenarioCommand("up", "Leave a seeded control plane and seawall running until Ctrl-C", &s, &s.Setup, defaultNodes)
}

type runner interface {
	Run(ctx context.Context, out io.Writer) error
}

func scenarioCommand(name, summary string, s runner, setup *scenario.Setup, nodes int) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return s.Run(cmd.Context(), cmd.OutOrStdout()) },
	}
	countFlag(cmd, &setup.Nodes, "nodes", nodes, 1, maxNodes, "nodes, each with its own certificate and connection")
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

func addOtherStormFlags(cmd *cobra.Command, s *scenario.OtherStorms) {
	addOtherStormsFlag(cmd, &s.Storms)
	countFlag(cmd, &s.ObjectKB, "object-kb", s.ObjectKB, 1, 1000, "size of the ConfigMap in the get and get-fast storms")
	durationFlag(cmd, &s.GetInterval, "get-interval", s.GetInterval, 250*time.Millisecond, time.Minute, "time between one agent's GETs in the get storm")
	durationFlag(cmd, &s.FastGetInterval, "get-fast-interval", s.FastGetInterval, 250*time.Millisecond, time.Minute, "the same in the get-fast storm")
	countFlag(cmd, &s.WriteRate, "write-rate", s.WriteRate, 1, 5000, "Events a second in the write storm, from all agents together")
	countFlag(cmd, &s.ChangeRate, "change-rate", s.ChangeRate, 1, 1000, "pods changed a second in the watch storm")
}

func addOtherStormsFlag(cmd *cobra.Command, target *[]string) {
	listFlag(cmd, target, "storm", scenario.OtherStormNames(), scenario.OtherStormNames(), "kinds of storm")
}

func addHarmFlags(cmd *cobra.Command, s *scenario.Harm) {
	countFlag(cmd, &s.StallPods, "stall-pods", s.StallPods, 1, maxPods, "pods of 4 KB in the etcd-stalls case")
	listFlag(cmd, &s.Cases, "case", scenario.HarmCaseNames(), scenario.HarmCaseNames(), "kinds of honest traffic")
}

func addPlainRoutesFlag(cmd *cobra.Command, target *[]string) {
	listFlag(cmd, target, "routes", scenario.PlainRouteNames(), scenario.PlainRouteNames(), "ways to the apiserver")
}

func addScrapeFlags(cmd *cobra.Command, s *scenario.Scrapes) {
	durationFlag(cmd, &s.Interval, "interval", time.Second, 250*time.Millisecond, time.Minute, "time between scrapes of one kubelet")
	cmd.Flags().BoolVar(&s.Synchronized, "synchronized", false, "scrape all kubelets at once, not evenly across the interval")
	addDurationFlag(cmd, &s.Duration)
}

func addSeedFlag(cmd *cobra.Command, target *uint64) {
	cmd.Flags().Uint64Var(target, "seed", 1, "seed of the scenario's random choices")
}

func addPodsFlag(cmd *cobra.Command, target *int) {
	countFlag(cmd, target, "pods", defaultPods, 1, maxPods, "application pods of 4 KB")
}

func addBaselineFlag(cmd *cobra.Command, target *time.Duration) {
	durationFlag(cmd, target, "baseline", defaultBaseline, time.Second, time.Minute, "how long the probes first run alone")
}

func addDurationFlag(cmd *cobra.Command, target *time.Duration) {
	durationFlag(cmd, target, "duration", defaultDuration, time.Second, 10*time.Minute, "length of each run")
}
