package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/drill"
)

func stormCommand() *cobra.Command {
	s := drill.Storm{Baseline: defaultBaseline}
	cmd := &cobra.Command{
		Use:     "storm --kubeconfig FILE",
		Short:   "Send a LIST storm to your own test cluster, after asking",
		Example: "  seawall-bench storm --kubeconfig test.conf --agents 100 --pods 1000",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.Input = cmd.InOrStdin()
			return s.Run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&s.Kubeconfig, "kubeconfig", "", "`file` of the test cluster, whose server is an apiserver or a seawall; there is no default")
	cmd.Flags().StringVar(&s.Context, "context", "", "the kubeconfig's context, if not its current one")
	cmd.Flags().BoolVar(&s.Confirmed, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&s.Synchronized, "synchronized", false, "have all agents list at once, not evenly across the interval")
	countFlag(cmd, &s.Agents, "agents", defaultNodes, 1, maxNodes, "agents, each with its own pod, token and connection")
	countFlag(cmd, &s.Pods, "pods", defaultPods, 0, 50_000, "further pods of 4 KB, which make each LIST costly")
	addBaselineFlag(cmd, &s.Baseline)
	addStormFlags(cmd, &s.Interval, &s.Duration, "after which an unanswered one fails")
	return cmd
}
