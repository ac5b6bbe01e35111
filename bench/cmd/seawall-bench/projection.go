package main

import (
	"github.com/spf13/cobra"

	"seawall.dev/seawall/bench/scenario"
)

func projectionCommand() *cobra.Command {
	s := scenario.Projection{Setup: scenario.Setup{Nodes: 50, Pods: 100}}
	cmd := scenarioCommand("projection", "Project three kinds of agent to a larger cluster, and then run that", &s, &s.Setup)
	countFlag(cmd, &s.AtNodes, "at-nodes", 500, 1, maxNodes, "nodes of the larger cluster")
	return cmd
}
