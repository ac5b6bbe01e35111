package main

import (
	"time"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/outage"
	"seawall.dev/seawall/bench/scenario"
)

func clusterCommand() *cobra.Command {
	var site outage.Site
	cmd := siteCommand("cluster", "Leave a whole cluster running until Ctrl-C", &site, func(cmd *cobra.Command) error {
		return scenario.InRunDirectory(func(dir string) error { return site.Leave(cmd.Context(), cmd.OutOrStdout(), dir) })
	})
	cmd.Flags().BoolVar(&site.Audit, "audit", false, `have the apiservers write audit logs, for "seawall replay"`)
	return cmd
}

func outageCommand() *cobra.Command {
	var drill outage.Drill
	cmd := siteCommand("outage", "Roll out a DaemonSet that storms a whole cluster, remove it, and restart every server", &drill.Site, func(cmd *cobra.Command) error {
		return drill.Run(cmd.Context(), cmd.OutOrStdout())
	})
	durationFlag(cmd, &drill.Storm, "duration", time.Minute, time.Second, 10*time.Minute, "how long every agent has run before they are deleted")
	return cmd
}

func siteCommand(name, summary string, site *outage.Site, run func(*cobra.Command) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd) }}
	countFlag(cmd, &site.Nodes, "nodes", 50, 1, 200, "hollow nodes, each a kubelet and a kube-proxy")
	addPodsFlag(cmd, &site.Pods)
	cmd.Flags().BoolVar(&site.Bypass, "bypass", false, "run no seawall, for comparison")
	cmd.Flags().BoolVar(&site.Private, "private-upstreams", false, "give each seawall only its own apiserver")
	cmd.MarkFlagsMutuallyExclusive("bypass", "private-upstreams")
	addSeawallFlag(cmd, &site.SeawallFlags)
	return cmd
}
